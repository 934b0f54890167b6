import random

import pytest

from tests.support.experiments import BERNOULLI, Trial, answer, reward
from tests.support.servers import Server, run_command

pytestmark = pytest.mark.slow

VARIANTS = [
    {"model": BERNOULLI, "slots": "learn"},
    {"model": BERNOULLI, "slots": [1, 0.4], "propensities": True, "max_share": 0.8},
    {"model": {"family": "amount"}, "half_life_rounds": 30, "min_share": 0.2},
    {"model": {"family": "amount"}, "goal": "minimize", "propensities": True},
    {"model": {"family": "gaussian"}},
    {"model": BERNOULLI, "policy": {"name": "top_two", "seed": 0}},
    {
        "model": BERNOULLI,
        "policy": {"name": "fixed", "weights": {"a": 5, "b": 2, "c": 1}, "seed": 0},
    },
]


def drive(experiment, seed):
    """Sixty rounds with late and lost rewards, the same for one seed."""
    generator, waiting, choices = random.Random(seed), [], []
    for _ in range(12):
        decisions = experiment.batch(5)
        choices += [(decision["arms"], decision["propensities"]) for decision in decisions]
        waiting += [(decision, arm) for decision in decisions for arm in decision["arms"]]
        generator.shuffle(waiting)
        heard, waiting = waiting[:8], waiting[8:]
        experiment.tell(*(reward(d, int(generator.random() < seed / 4), arm) for d, arm in heard))
    return choices


def test_a_kill_changes_no_decision_and_the_log_verifies(database_url):
    def first_half(variant):
        policy = {"name": "thompson", "seed": 7}
        experiment = Trial(server.http, plays=2, **{"policy": policy} | variant)
        experiment.remember(a=[1, 0, 0], b=[0, 1])
        drive(experiment, 1)
        answer(experiment.post("arms", {"names": ["d"]}))
        drive(experiment, 2)
        return experiment

    with Server(database_url) as server:
        undisturbed = [drive(first_half(variant), 3) for variant in VARIANTS]
        experiments = [first_half(variant) for variant in VARIANTS]
        server.kill()
        server.start()
        assert [drive(experiment, 3) for experiment in experiments] == undisturbed
    verified = run_command("verify", BANDIT_DATABASE_URL=database_url)
    assert verified.returncode == 0, verified.stdout + verified.stderr


def test_a_kill_during_a_probe_after_a_new_seed_changes_no_decision(database_url):
    def play(experiment, rounds, rates):
        toss = random.Random(rounds).random
        made = experiment.play(rounds, lambda arm: int(toss() < rates[arm]), at_once=50)
        return [decision["arms"][0] for decision in made]

    def until_the_probe():
        policy = {"name": "thompson", "seed": 5}
        experiment = Trial(server.http, model=BERNOULLI, policy=policy, min_share=0.02)
        play(experiment, 1000, {"a": 0.7, "b": 0.4, "c": 0.1})
        experiment.change(policy=policy | {"seed": 0})
        play(experiment, 100, broken)
        return experiment

    broken = {"a": 0.0, "b": 0.4, "c": 0.1}
    with Server(database_url) as server:
        undisturbed, experiment = play(until_the_probe(), 400, broken), until_the_probe()
        server.kill()
        server.start()
        assert play(experiment, 400, broken) == undisturbed
    assert undisturbed[-100:].count("b") > 80
    verified = run_command("verify", BANDIT_DATABASE_URL=database_url)
    assert verified.returncode == 0, verified.stdout + verified.stderr
