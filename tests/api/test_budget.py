"""Prices and budgets as a client meets them."""

import random
from collections import Counter

import pytest

from tests.support.experiments import Trial, answer
from tests.support.servers import Server, run_command, wait_until

QUALITY, COSTS = {"a": 0.5, "b": 0.75, "c": 0.85}, {"a": 1, "b": 5, "c": 25}


def routing(policy="thompson", **terms):
    metrics = {"cost": {"goal": "minimize", **terms}}
    return {
        "model": {"family": "gaussian"},
        "policy": {"name": policy, "seed": 0},
        "metrics": metrics,
    }


def report_on(trial, decisions, seed=0):
    """Costs first, and rewards later."""
    chance, arms = random.Random(seed), [each["arms"][0] for each in decisions]
    plays = [{"decision_id": each["id"], "arm": each["arms"][0]} for each in decisions]
    trial.tell(*(play | {"metrics": {"cost": COSTS[play["arm"]]}} for play in plays))
    trial.tell(*(play | {"value": chance.gauss(QUALITY[play["arm"]], 0.1)} for play in plays))
    return arms


def route(trial, batches):
    return [arm for seed in range(batches) for arm in report_on(trial, trial.batch(50), seed)]


def checks(report):
    return [check["name"] for check in report["checks"]]


def test_the_report_gives_the_spending_and_other_budgets_and_no_winner(trial):
    router = trial(**routing(budget=10))
    assert router.report()["trade_off"]["mean"] is None
    served = route(router, 12)
    report = router.report()
    trade_off = report["trade_off"]
    assert trade_off["mean"] == pytest.approx(sum(map(COSTS.get, served)) / 600)
    assert trade_off["mean"] == pytest.approx(10, rel=0.06)
    assert trade_off["costs"] == pytest.approx(COSTS)
    earned = {each["budget"]: each["reward"] for each in trade_off["alternatives"]}
    assert [earned[budget] for budget in (5, 10, 20)] == pytest.approx(
        [0.75, 0.775, 0.825], abs=0.02
    )
    assert (report["verdict"]["state"], report["leaders"]) == ("open", ["b"])
    assert "cost-matters" in checks(report)
    router.change(status="frozen")
    assert router.decide()["arms"] == ["b"]


def test_a_check_says_when_the_cheapest_arm_is_over_the_budget(trial):
    router = trial(**routing(budget=0.5))
    assert set(route(router, 3)[-50:]) == {"a"}
    assert "over-budget" in checks(router.report())
    router.change(metrics={"cost": {"budget": 3}})
    assert "over-budget" not in checks(router.report())


def test_a_price_set_later_acts_on_the_costs_reported_before(trial):
    router = trial(**routing())
    assert Counter(route(router, 4)[-50:])["c"] > 40
    assert router.report()["trade_off"] is None
    router.change(metrics={"cost": {"price": 0.02}})
    assert Counter(each["arms"][0] for each in router.batch(50))["b"] > 40
    router.change(metrics={"cost": {"price": None}})
    assert Counter(each["arms"][0] for each in router.batch(50))["c"] > 40


def test_local_decisions_keep_the_budget(trial):
    router, chance, served = trial(**routing(budget=10)), random.Random(0), []
    for poll in range(12):
        allocation = router.get("allocation")
        arms = chance.choices(allocation["arms"], allocation["weights"], k=200)
        made = [
            {"id": f"{poll}-{number}", "version": allocation["version"], "arms": [arm]}
            for number, arm in enumerate(arms)
        ]
        answer(router.post("assignments", {"assignments": made}))
        served += report_on(router, made, poll)
    assert sum(map(COSTS.get, served)) / len(served) == pytest.approx(10, rel=0.1)


@pytest.mark.slow
def test_history_gives_a_router_a_warm_start(trial):
    router, chance = trial(**routing("contextual", budget=13)), random.Random(0)
    quality = {"easy": {"a": 0.9, "b": 0.9, "c": 0.95}, "hard": {"a": 0.1, "b": 0.2, "c": 0.9}}
    observations = [
        {
            "arm": arm,
            "value": chance.gauss(quality[task][arm], 0.1),
            "context": {"task": task},
            "metrics": {"cost": cost},
        }
        for task in ["easy", "hard"] * 50
        for arm, cost in COSTS.items()
    ]
    answer(router.post("history", {"observations": observations}))
    wait_until(lambda: router.report()["context"]["model_version"], 60)
    requests = [{"context": {"task": task}} for task in ["easy", "hard"] * 50]
    made = answer(router.post("decisions/batch", {"requests": requests}), 201)["items"]
    arms = [each["arms"][0] for each in made]
    assert arms[::2].count("c") < 5 < 40 < arms[1::2].count("c")
    assert router.report()["trade_off"]["mean"] == pytest.approx(13, rel=0.15)


@pytest.mark.slow
def test_replicas_and_restarts_decide_alike_with_the_same_propensities(server, postgres):
    def routed(router, before_each):
        made = []
        for step in range(16):
            before_each(router, step)
            made += router.batch(20)
            report_on(router, made[-20:], step)
        return [(each["arms"], each["propensities"]) for each in made]

    url, fields = postgres.new_database(), routing(budget=10) | {"propensities": True}
    with Server(url) as first, Server(url) as second:

        def change_replica(router, step):
            if step == 9:
                second.kill()
                second.start()
            router.http = (first, second)[step % 2].http

        made = routed(Trial(first.http, **fields), change_replica)
    assert made == routed(Trial(server.http, **fields), lambda router, step: None)
    verified = run_command("verify", BANDIT_DATABASE_URL=url)
    assert verified.returncode == 0, verified.stdout + verified.stderr
