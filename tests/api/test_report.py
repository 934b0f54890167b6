import math
import random

import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr

from tests.support.experiments import BERNOULLI, LEARNED, Trial, reward


def test_a_report_before_any_reward_has_nulls(trial):
    report = trial(plays=2).report()
    assert (report["round"], report["total_reward"], report["lift"]) == (0, 0, None)
    assert (report["leaders"], report["warnings"]) == ([], [])
    assert [arm["probability_best"] for arm in report["arms"]] == pytest.approx([2 / 3] * 3)
    arm = report["arms"][0]
    assert (arm["mean"], arm["upper_bound"], arm["interval"]) == (None, None, None)
    assert (arm["state_counts"], arm["transition_counts"]) == ([0, 0], [[0, 0], [0, 0]])


def test_the_upper_bound_solves_its_equation_at_the_time_that_history_is_worth(trial):
    experiment = trial(model=BERNOULLI, plays=2)
    experiment.remember(a=[1, 0, 0, 0] * 10, b=[1, 0] * 30, c=[1] * 20)
    t = 120 / 2
    budget = math.log(t) + 3 * math.log(math.log(t))
    bound = brentq(lambda y: 40 * (rel_entr(0.25, y) + rel_entr(0.75, 1 - y)) - budget, 0.25, 0.99)
    report = experiment.report()
    arm = report["arms"][0]
    assert arm["upper_bound"] == pytest.approx(bound, abs=1e-6)
    assert arm["interval"][0] < arm["mean"] == 0.25 < arm["interval"][1]
    assert (report["leaders"], report["total_reward"]) == (["c", "b"], 60)
    assert arm["state_counts"] is None


def test_learned_dynamics_give_an_interval_and_no_bound(trial):
    experiment = trial(model=LEARNED)
    experiment.remember(a=["good", "bad"] * 20)
    arm = experiment.report()["arms"][0]
    assert arm["upper_bound"] is None
    assert arm["interval"][0] < 0.5 < arm["interval"][1]


def test_forgetting_shows_in_effective_observations_and_the_mean(trial):
    experiment = trial(model=BERNOULLI, arms=["a", "b"], plays=2, half_life_rounds=1)
    first, second, _ = experiment.batch(3)
    experiment.tell(reward(first, 0, "a"), reward(second, 1, "a"))
    arm = experiment.report()["arms"][0]
    assert (arm["observations"], arm["effective_observations"]) == (2, 0.25 + 0.5)
    assert (arm["lifetime_mean"], arm["mean"]) == (0.5, pytest.approx(2 / 3))


def test_transitions_that_contradict_the_model_are_named(server):
    experiment = Trial(server.http)
    experiment.remember(a=["good", "bad"] * 100, b=(["good"] * 10 + ["bad"] * 10) * 10)
    (warning,) = experiment.report()["warnings"]
    assert "“a” contradict the model" in warning


def test_an_arm_whose_rewards_stop_is_named(server):
    generator = random.Random(0)
    experiment = Trial(server.http, model=BERNOULLI, plays=3)
    experiment.play(100, lambda arm: generator.random() < 0.5, at_once=10)
    experiment.batch(10)
    assert experiment.report()["warnings"] == []
    later = experiment.batch(100)
    experiment.tell(*(reward(d, generator.random() < 0.5, arm) for d in later for arm in "ac"))
    (warning,) = experiment.report()["warnings"]
    assert "stopped arriving for “b”," in warning


def test_steady_random_loss_is_no_cause_for_a_warning(server):
    generator = random.Random(0)
    experiment = Trial(server.http, model=BERNOULLI)
    for _ in range(20):
        heard = [decision for decision in experiment.batch(200) if generator.random() < 0.05]
        experiment.tell(*(reward(decision, generator.random() < 0.5) for decision in heard))
    assert experiment.report()["warnings"] == []


@pytest.mark.parametrize(("reported", "window", "warned"), [(4, None, 1), (1, None, 0), (4, 99, 0)])
def test_reporting_only_successes_needs_a_window(server, reported, window, warned):
    window = window and {"seconds": window, "value": 0}
    experiment = Trial(server.http, model=BERNOULLI, reward_window=window)
    experiment.tell(*(reward(decision, 1) for decision in experiment.batch(200)[::reported]))
    assert sum("Only successes" in text for text in experiment.report()["warnings"]) == warned


def test_the_timeline_stays_small_and_spans_the_experiment(trial):
    experiment = trial(model=BERNOULLI)
    assert experiment.get("timeline")["points"] == []
    experiment.play(3000, lambda arm: arm == "b", at_once=20)
    timeline = experiment.get("timeline")
    rounds = [point["round"] for point in timeline["points"]]
    assert 64 <= len(rounds) <= 130
    assert rounds[-1] == 3000
    assert max(b - a for a, b in zip([0, *rounds], rounds, strict=False)) <= 80
    assert list(map(sum, zip(*(arm["plays"] for arm in timeline["arms"]), strict=True))) == rounds
    comparison, (reward,) = timeline["comparison"], experiment.report()["metrics"]
    assert comparison["rounds"][-1] == rounds[-1]
    assert 12 <= len(comparison["rounds"]) <= 24
    assert [arm["versus_control"][-1] for arm in comparison["arms"]] == [
        arm["versus_control"] for arm in reward["arms"][1:]
    ]
    (only,) = experiment.get("timeline", arm="b")["arms"]
    assert (only["name"], only["means"][-1]) == ("b", 1)
