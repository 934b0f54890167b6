"""What the report says of arms that move, and `load_aware` as a client meets it."""

import random
from collections import Counter

import pytest

from tests.support.experiments import BERNOULLI, Trial, reward
from tests.support.servers import Server, run_command, wait_until

pytestmark = pytest.mark.slow

ROUTING = {
    "model": {"family": "amount"},
    "goal": "minimize",
    "policy": {"name": "load_aware", "failure_cost": 10},
}
SECONDS = {"a": 0.1, "b": 0.3, "c": 0.9}


def checks(report):
    return {check["name"]: check["text"] for check in report["checks"]}


def test_a_leader_that_dies_is_named_and_neither_leads_nor_is_frozen(server):
    trial = Trial(server.http, model=BERNOULLI, policy={"name": "restless", "seed": 0})
    chance, rates = random.Random(0), {"a": 0.95, "b": 0.7, "c": 0.5}
    trial.play(1500, lambda arm: int(chance.random() < rates[arm]), at_once=10)
    assert trial.report()["leaders"] == ["a"]
    assert "arm-down" not in checks(trial.report())

    rates["a"] = 0
    trial.play(1500, lambda arm: int(chance.random() < rates[arm]), at_once=10)
    report = trial.report()
    assert "“a”" in checks(report)["arm-down"]
    assert (report["leaders"], report["verdict"]["state"]) == (["b"], "open")
    assert trial.arms("mean")["a"] > 0.7
    assert trial.arms("current_mean")["a"] < 0.1
    trial.change(status="frozen")
    assert trial.decide()["arms"] == ["b"]


def test_load_aware_reports_costs_in_the_users_units_and_an_upstream_that_fails(trial):
    routing = trial(**ROUTING)
    routing.play(60, SECONDS.get, at_once=2)
    assert routing.report()["leaders"] == ["a"]
    assert routing.arms("current_mean") == pytest.approx(SECONDS, rel=0.15)

    served = routing.play(160, (SECONDS | {"a": 10}).get, at_once=2)
    assert sum(decision["arms"] == ["a"] for decision in served) <= 6
    assert routing.report()["leaders"] == ["b"]
    assert "“a”" in checks(routing.report())["arm-down"]
    assert routing.arms("current_mean")["a"] > 9


def test_unanswered_plays_are_the_load_until_they_are_answered_or_skipped(trial):
    routing = trial(**ROUTING)
    routing.play(60, SECONDS.get, at_once=2)
    pending = routing.batch(60)
    assert Counter(decision["arms"][0] for decision in pending)["a"] < 40
    routing.tell(*(reward(decision, None) for decision in pending))
    assert routing.decide()["arms"] == ["a"]


def test_a_running_experiment_can_switch_to_load_aware(server):
    routing = Trial(server.http, **ROUTING | {"policy": {"name": "thompson", "seed": 0}})
    routing.play(30, (SECONDS | {"a": 10}).get, at_once=3)
    routing.change(policy=ROUTING["policy"])
    served = routing.play(20, (SECONDS | {"a": 10}).get)
    assert sum(decision["arms"] == ["b"] for decision in served) >= 15
    assert routing.arms("current_mean")["a"] > 9


def test_a_play_that_nobody_reports_fails_when_its_window_closes(server):
    window = {"seconds": 1, "value": 10, "learn_early": True}
    routing = Trial(server.http, **ROUTING, reward_window=window)
    [hung] = routing.decide()["arms"]
    wait_until(lambda: routing.report()["defaulted"])
    assert routing.arms("current_mean")[hung] == 10
    assert [hung] not in [decision["arms"] for decision in routing.batch(6)]


def test_load_aware_decides_alike_across_replicas_and_restarts(server, postgres):
    def routed(routing, before_each):
        chance, pending, chosen = random.Random(0), [], []
        for step in range(60):
            before_each(routing, step)
            pending += routing.batch(3)
            chosen += [decision["arms"] for decision in pending[-3:]]
            chance.shuffle(pending)
            costs = SECONDS | {"a": 10} if 30 < step < 40 else SECONDS
            for decision in pending[12:]:
                routing.tell(reward(decision, costs[decision["arms"][0]] * chance.uniform(1, 2)))
            del pending[12:]
        return chosen

    url = postgres.new_database()
    with Server(url) as first, Server(url) as second:

        def change_replica(routing, step):
            routing.http = (first, second)[step % 2].http
            if step == 35:
                second.kill()
                second.start()

        chosen = routed(Trial(first.http, **ROUTING), change_replica)
    assert chosen == routed(Trial(server.http, **ROUTING), lambda routing, step: None)
    verified = run_command("verify", BANDIT_DATABASE_URL=url)
    assert verified.returncode == 0, verified.stdout + verified.stderr
