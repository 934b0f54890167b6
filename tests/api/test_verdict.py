"""The report's verdict and checks, as a client meets them."""

import random

import pytest

from tests.support.experiments import BERNOULLI, LEARNED, STICKY, Trial, answer, reward
from tests.support.servers import wait_until

TWO = ["a", "b"]


def split(experiment, arms, value_of, **request):
    """Makes a decision for each of those arms, by chance in their proportions."""
    policy, weights = experiment.change()["policy"], {arm: arms.count(arm) + 1e-9 for arm in TWO}
    experiment.change(policy={"name": "fixed", "weights": weights, "seed": 1})
    made = answer(experiment.post("decisions/batch", {"requests": [request] * len(arms)}), 201)
    experiment.tell(*(reward(each, value_of(each["arms"][0])) for each in made["items"]))
    experiment.change(policy=policy)
    return made["items"]


def checks(report):
    assert report["warnings"] == [check["text"] for check in report["checks"]]
    return {check["name"]: check["text"] for check in report["checks"]}


def test_arms_are_compared_within_periods(trial):
    generator, experiment = random.Random(0), trial(model=BERNOULLI, arms=TWO)
    for turns, rates in (("aaaab", {"a": 0.25, "b": 0.1}), ("abbbb", {"a": 0.85, "b": 0.6})):
        split(experiment, turns * 200, lambda arm, rates=rates: generator.random() < rates[arm])
    report = experiment.report()
    a, b = report["arms"]
    assert a["mean"] < b["mean"]
    assert (report["leaders"], report["verdict"]["state"]) == (["a"], "clear")
    assert list(checks(report)) == ["base-rate-moves"]
    assert (a["adjusted_mean"], b["adjusted_mean"]) == pytest.approx((0.55, 0.35), abs=0.04)
    assert a["adjusted_interval"][0] < 0.55 < a["adjusted_interval"][1]
    assert (a["probability_best"], b["probability_best"]) == pytest.approx((1, 0), abs=0.01)
    experiment.change(status="frozen")
    assert experiment.decide()["arms"] == ["a"]


@pytest.mark.parametrize(
    "model",
    [BERNOULLI, STICKY, LEARNED]
    + [{"family": family} for family in ("poisson", "amount", "gaussian")]
    + [{"family": "gaussian", "sigma": 0.5}],
)
def test_costs_are_reported_in_the_users_units(server, model):
    generator, reports = random.Random(0), {}
    values = {
        arm: [generator.random() < rate for _ in range(400)]
        for arm, rate in zip(TWO, (0.8, 0.2), strict=True)
    }
    for goal in ("maximize", "minimize"):
        experiment = Trial(server.http, model=model, arms=TWO, goal=goal)
        left = {arm: iter(seen) for arm, seen in values.items()}
        outcomes = ("bad", "good") if model["family"] == "markov" else (0, 1)
        split(experiment, "ab" * 300, lambda arm, left=left, of=outcomes: of[next(left[arm])])
        reports[goal] = experiment.report(), experiment.get("timeline")["arms"]
    (rewards, rewards_timeline), (costs, costs_timeline) = reports.values()
    assert (rewards["leaders"], costs["leaders"]) == (["a"], ["b"])
    assert costs["verdict"]["state"] == rewards["verdict"]["state"]
    earned = sum(sum(values[arm["name"]][: arm["plays"]]) for arm in costs["arms"])
    assert costs["total_reward"] == rewards["total_reward"] == earned
    assert costs_timeline == rewards_timeline
    for cost, gain in zip(costs["arms"], rewards["arms"], strict=True):
        for field in ("mean", "lifetime_mean", "adjusted_mean", "interval", "adjusted_interval"):
            assert cost[field] == pytest.approx(gain[field], abs=1e-4), field
        assert cost["probability_best"] == pytest.approx(1 - gain["probability_best"], abs=0.01)
        assert cost["upper_bound"] is None or 0 <= cost["upper_bound"] < cost["mean"]


def test_an_outlier_is_named_by_its_decision(trial):
    generator, experiment = random.Random(0), trial(model={"family": "amount"}, arms=TWO)
    split(experiment, "ab" * 200, lambda arm: generator.uniform(40, 60) + 5 * (arm == "a"))
    (huge,) = split(experiment, "b", lambda arm: 40_000)
    report = experiment.report()
    assert report["verdict"]["state"] == "open"
    assert huge["id"] in checks(report)["outlier"]


@pytest.mark.parametrize("sticky", [None, 3600])
def test_one_busy_subject_is_named(server, sticky):
    generator = random.Random(0)
    experiment = Trial(server.http, model=BERNOULLI, arms=TWO, sticky_seconds=sticky)
    for _ in range(10):
        split(experiment, "ab" * 50, lambda arm: generator.random() < {"a": 0.2, "b": 0.12}[arm])
        split(experiment, "a" * 100, lambda arm: 0, subject="robot")
    report = experiment.report()
    assert "1,000 of the plays of “a”" in checks(report)["heavy-subject"]
    assert report["verdict"]["state"] == "open"


def test_late_rewards_are_named_with_a_longer_window(server):
    window = {"seconds": 0.05, "value": 0}
    experiment = Trial(server.http, model=BERNOULLI, arms=TWO, reward_window=window)
    made = experiment.batch(600)
    wait_until(lambda: experiment.total("pending") == 0)
    experiment.tell(*[reward(each, 1) for each in made if each["arms"] == ["b"]][:225])
    report = experiment.report()
    assert "225 rewards of “b” (225 in all)" in checks(report)["late-rewards"]
    assert [arm["late_reward"] for arm in report["arms"]] == [0, 225]
    assert report["verdict"]["state"] == "open"


@pytest.mark.parametrize("model", [BERNOULLI, STICKY])
@pytest.mark.parametrize("reported", [0, 100])
def test_missing_rewards_are_named_and_the_model_is_not_blamed(server, model, reported):
    default = {"value": 0} if model is BERNOULLI else {"state": "bad"}
    outcomes = (0, 1) if model is BERNOULLI else ("bad", "good")
    window, generator = {"seconds": 3600, "learn_early": True, **default}, random.Random(0)
    experiment = Trial(server.http, model=model, arms=TWO, plays=2, reward_window=window)
    experiment.play(reported, lambda arm: generator.choice(outcomes), 10)
    experiment.change(reward_window={"seconds": 0.05})
    experiment.batch(300)
    wait_until(lambda: experiment.total("pending") == 0)
    report = experiment.report()
    assert list(checks(report)) == ["missing-rewards"]
    assert report["verdict"] == {"state": "open", "text": report["warnings"][0], "remaining": None}


@pytest.mark.parametrize("window", [None, {"seconds": 3600, "value": 0}])
def test_imported_history_neither_raises_nor_hides_a_warning_of_silence(server, window):
    generator = random.Random(0)
    experiment = Trial(server.http, model=BERNOULLI, arms=TWO, plays=2, reward_window=window)
    history = {arm: [generator.random() < 0.5 for _ in range(3000)] for arm in TWO}
    for _ in range(2):
        experiment.play(20, lambda arm: generator.random() < 0.5, 10)
        experiment.remember(**history)
        assert checks(experiment.report()) == {}
    experiment.play(20, lambda arm: generator.random() < 0.5, 10)
    experiment.batch(200)
    assert list(checks(experiment.report())) == ["missing-rewards"]


def test_imported_failures_do_not_hide_that_only_successes_are_reported(server):
    experiment = Trial(server.http, model=BERNOULLI, arms=TWO, plays=2)
    experiment.remember(a=[0, 1, 1] * 20, b=[1, 1, 0] * 20)
    experiment.tell(*(reward(each, 1, arm) for each in experiment.batch(80)[::4] for arm in TWO))
    assert "only-successes" in checks(experiment.report())


@pytest.mark.parametrize("model", [BERNOULLI, STICKY])
def test_a_frozen_leader_that_falls_is_beaten(server, model):
    generator, outcomes = random.Random(0), (0, 1) if model is BERNOULLI else ("bad", "good")
    experiment = Trial(server.http, model=model, arms=TWO)
    split(
        experiment, "ab" * 200, lambda arm: outcomes[generator.random() < {"a": 0.8, "b": 0.6}[arm]]
    )
    experiment.change(status="frozen")
    experiment.play(1000, lambda arm: outcomes[0], 500)
    report = experiment.report()
    assert (report["leaders"], report["verdict"]["state"]) == (["a"], "open")
    assert "Unfreeze" in report["verdict"]["text"]
    assert report["arms"][1]["probability_best"] > 0.9
    experiment.change(status="running")
    experiment.play(500, lambda arm: outcomes[arm == "b" and generator.random() < 0.6], 500)
    assert experiment.report()["leaders"] == ["b"]


def test_slot_weights_are_reported_as_given_or_learned(server):
    generator = random.Random(0)
    for slots in ([2, 1], "learn"):
        experiment = Trial(server.http, model=BERNOULLI, arms=TWO, plays=2, slots=slots)
        assert experiment.report()["slot_weights"] == pytest.approx(
            [1, 0.5**0.5 if slots == "learn" else 0.5]
        )
    for _ in range(10):
        slates = [
            (each, slot, arm)
            for each in experiment.batch(100)
            for slot, arm in enumerate(each["arms"])
        ]
        experiment.tell(
            *(
                reward(each, generator.random() < 0.8 / (1 + slot), arm)
                for each, slot, arm in slates
            )
        )
    assert experiment.report()["slot_weights"] == pytest.approx([1, 0.5], abs=0.1)


@pytest.mark.parametrize(("goal", "served"), [("maximize", 5), ("minimize", 2)])
def test_the_lift_is_the_difference_of_the_two_groups_in_the_users_units(server, goal, served):
    holdout = {"share": 0.3, "arms": ["c"]}
    experiment = Trial(server.http, model={"family": "poisson"}, goal=goal, holdout=holdout)
    made = experiment.batch(200)
    experiment.tell(*(reward(each, 4 if each["holdout"] else served) for each in made))
    lift = experiment.report()["lift"]
    assert (lift["estimate"], lift["relative"]) == pytest.approx((served - 4, served / 4 - 1))
