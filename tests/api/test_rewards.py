import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.experiments import BERNOULLI, POLICIES, Trial, answer, pointers, problem, reward

GAUSSIAN = {"family": "gaussian", "sigma": 1}
POISSON = {"family": "poisson"}
EXPONENTIAL = {"family": "exponential"}


def test_one_reward_sent_twenty_times_at_once_is_learned_once(trial):
    experiment = trial()
    item = reward(experiment.decide(), "good")
    with ThreadPoolExecutor(20) as pool:
        receipts = list(pool.map(experiment.tell, [item] * 20))
    assert sorted(receipts) == [(0, 1, 0)] * 19 + [(1, 0, 0)]
    assert experiment.total("observations") == 1


def test_plays_of_one_decision_are_reported_apart(trial):
    experiment = trial(plays=3)
    decision = experiment.decide()
    experiment.tell(reward(decision, "good", "a"))
    experiment.tell(reward(decision, "bad", "c"))
    assert experiment.arms("pending") == {"a": 0, "b": 1, "c": 0}
    assert experiment.arms("mean") == {"a": 1, "b": None, "c": 0}


def test_a_skipped_play_closes_without_being_learned(trial):
    experiment = trial()
    decision = experiment.decide()
    assert experiment.tell(reward(decision, None), reward(decision, None)) == (1, 1, 0)
    assert [experiment.total(f) for f in ("skipped", "pending", "observations")] == [1, 0, 0]
    problem(experiment.send(reward(decision, "good")), 409, "reward-conflict")


def test_a_conflict_refuses_the_whole_request(trial):
    experiment = trial()
    first, second, third = experiment.batch(3)
    experiment.tell(reward(first, "good"))
    before = experiment.report()
    with_stored = experiment.send(reward(second, "good"), reward(first, "bad"))
    with_itself = experiment.send(reward(third, "good"), reward(third, "bad"))
    assert pointers(with_stored, 409) == pointers(with_itself, 409) == ["#/rewards/1"]
    assert experiment.report() == before
    assert experiment.tell(reward(second, "bad"), reward(third, "bad")) == (2, 0, 0)


def test_every_bad_item_is_pointed_at_and_nothing_is_learned(trial):
    experiment = trial()
    decision = experiment.decide()
    good = reward(decision, "good")
    response = experiment.send(
        good,
        good | {"decision_id": "nonsense\x00"},
        good | {"decision_id": trial().decide()["id"]},
        good | {"arm": "b"},
        good | {"arm": "nobody"},
        good | {"state": "great"},
        reward(decision, 1),
        good | {"skipped": True},
        {"decision_id": decision["id"], "arm": "a"},
    )
    fields = ["decision_id", "decision_id", "arm", "arm", "state", "value", "skipped", "state"]
    assert pointers(response) == [f"#/rewards/{n}/{field}" for n, field in enumerate(fields, 1)]
    assert experiment.total("observations") == 0


@pytest.mark.parametrize(
    ("model", "spelling"),
    [
        *((BERNOULLI, text) for text in ("0.9", "2", "-1", '"1"', "null")),
        *((GAUSSIAN, text) for text in ("NaN", "1e999", "-Infinity", '"NaN"', "1e308", "true")),
        (GAUSSIAN, "9" * 400),
        (POISSON, "1.5"),
        (POISSON, "-1"),
        (EXPONENTIAL, "0"),
    ],
)
def test_a_value_outside_the_support_is_refused(server, model, spelling):
    experiment = Trial(server.http, model=model)
    item = f'{{"decision_id": "{experiment.decide()["id"]}", "arm": "a", "value": {spelling}}}'
    response = server.http.post(
        f"{experiment.path}/rewards",
        content=f'{{"rewards": [{item}]}}',
        headers={"Content-Type": "application/json"},
    )
    assert pointers(response) == ["#/rewards/0/value"]
    assert experiment.total("observations") == 0


def test_bernoulli_takes_booleans_as_their_numbers(trial):
    experiment = trial(model=BERNOULLI)
    first, second = experiment.batch(2)
    experiment.tell(reward(first, True), reward(second, False))
    assert experiment.tell(reward(first, 1), reward(second, 0.0)) == (0, 2, 0)


def test_real_values_are_stored_digit_for_digit(trial):
    experiment = trial(model=GAUSSIAN)
    values = [0.1 + 0.2, 5e-324, -1e12, 2.2250738585072014e-308, 123456789.12345679]
    items = [reward(d, value) for d, value in zip(experiment.batch(5), values, strict=True)]
    experiment.tell(*items)
    assert experiment.tell(*items) == (0, 5, 0)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    ("model", "a", "b"),
    [
        (BERNOULLI, [0] * 50, [1] * 50),
        (POISSON, [0, 0], [0, 0]),
        (POISSON, [0], [10**12]),
        (GAUSSIAN, [5, 5, 5], [5, 5, 5]),
        (GAUSSIAN, [-1e12], [1e12]),
        (EXPONENTIAL, [1e-12], [1e12]),
    ],
)
def test_samples_without_spread_give_finite_bounds(server, policy, model, a, b):
    experiment = Trial(server.http, arms=["a", "b"], model=model, policy={"name": policy})
    experiment.remember(a=a, b=b)
    experiment.batch(20)
    for arm in experiment.report()["arms"]:
        assert arm["mean"] <= arm["upper_bound"] < float("inf")


@pytest.mark.parametrize("extras", [{}, {"half_life_rounds": 7}])
@pytest.mark.parametrize("per_request", [1, 7])
def test_the_order_of_arrival_does_not_matter(trial, extras, per_request):
    generator = random.Random(1)
    outcomes = [generator.choice(["good", "good", "bad", "bad", None, "lost"]) for _ in range(80)]
    reports = []
    for reorder in (lambda items: None, list.reverse, generator.shuffle):
        experiment = trial(plays=2, **extras)
        plays = [(decision, arm) for decision in experiment.batch(40) for arm in decision["arms"]]
        pairs = zip(plays, outcomes, strict=True)
        items = [reward(d, outcome, arm) for (d, arm), outcome in pairs if outcome != "lost"]
        reorder(items)
        for start in range(0, len(items), per_request):
            experiment.tell(*items[start : start + per_request])
        reports.append(experiment.report()["arms"])
    for other in reports[1:]:
        for arm, expected in zip(other, reports[0], strict=True):
            assert arm.pop("transition_counts") == expected["transition_counts"]
            for field, value in arm.items():
                assert value == pytest.approx(expected[field])


def test_a_reward_between_two_others_replaces_their_transition(trial):
    experiment = trial(arms=["a", "b"], plays=2)
    first, second, third = experiment.batch(3)
    experiment.tell(reward(first, "good", "a"), reward(third, "good", "a"))
    assert experiment.arms("transition_counts")["a"] == [[0, 0], [0, 1]]
    assert experiment.get("arm", name="a")["adjacent_transition_counts"] == [[0, 0], [0, 0]]
    experiment.tell(reward(second, "bad", "a"))
    assert experiment.arms("transition_counts")["a"] == [[0, 1], [1, 0]]
    assert experiment.get("arm", name="a")["adjacent_transition_counts"] == [[0, 1], [1, 0]]


def test_ten_thousand_rewards_fit_in_a_request_and_no_more(trial):
    experiment = trial(arms=list(range(20)), plays=10)
    items = [reward(d, "good", arm) for d in experiment.batch(1000) for arm in d["arms"]]
    assert pointers(experiment.send(*items, items[0])) == ["#/rewards"]
    assert experiment.tell(*items) == (10_000, 0, 0)


def test_each_import_is_a_sequence_of_its_own_unless_joined(trial):
    experiment = trial()
    experiment.remember(a=["good", "good", "bad"], b=["bad"])
    experiment.remember(a=["good"])
    experiment.tell(reward(experiment.decide(exclude=["b", "c"]), "good"))
    assert experiment.arms("transition_counts")["a"] == [[0, 0], [1, 1]]
    joined = {"arm": "b", "state": "good", "previous_state": "bad"}
    assert answer(experiment.post("history", {"observations": [joined]})) == {"imported": 1}
    assert experiment.arms("transition_counts")["b"] == [[0, 1], [0, 0]]
    assert experiment.arms("plays") == experiment.arms("observations") == {"a": 5, "b": 2, "c": 0}
    after_gap = [{"arm": "c", "state": "bad", "previous_state": None}] * 2
    answer(experiment.post("history", {"observations": after_gap}))
    assert experiment.arms("transition_counts")["c"] == [[0, 0], [0, 0]]


def test_a_bad_import_changes_nothing(trial):
    experiment = trial()
    observations = [{"arm": "a", "state": "good"}, {"arm": "z", "state": "good"}, {"arm": "a"}]
    response = experiment.post("history", {"observations": observations})
    assert pointers(response) == ["#/observations/1/arm", "#/observations/2/state"]
    assert experiment.total("plays") == 0
