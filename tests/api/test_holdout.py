from collections import Counter

import pytest

from service.store.connecting import open_database
from tests.support.experiments import BERNOULLI, Trial, answer, reward
from tests.support.servers import wait_until


def test_the_holdout_gets_its_share_and_its_arms(trial):
    experiment = trial(plays=2, holdout={"share": 0.2, "arms": ["c", "a"]})
    assert experiment.report()["lift"] == {"estimate": None, "interval": None, "relative": None}
    held = [decision for decision in experiment.batch(1000) if decision["holdout"]]
    assert 125 < len(held) < 275  # Six standard deviations.
    assert {(*decision["arms"], decision["explored"]) for decision in held} == {("c", "a", None)}
    without_c = experiment.batch(200, exclude=["c"])
    assert {tuple(d["arms"]) for d in without_c if d["holdout"]} == {("a", "b")}


def test_a_holdout_without_arms_is_uniform_in_every_slot(server):
    experiment = Trial(server.http, plays=2, holdout={"share": 0.9})
    orders = Counter(tuple(d["arms"]) for d in experiment.batch(1000) if d["holdout"])
    assert len(orders) == 6
    assert all(80 < count < 220 for count in orders.values())


@pytest.mark.parametrize("window", [None, {"seconds": 2, "value": 0}])
def test_lift_is_the_difference_in_reward_per_decision(trial, window):
    experiment = trial(model=BERNOULLI, plays=2, holdout={"share": 0.3}, reward_window=window)
    experiment.remember(a=[0] * 50, b=[1] * 50, c=[0] * 50)
    decisions = experiment.batch(600)
    # Only the first slot is ever seen.
    experiment.tell(*(reward(d, d["arms"][0] == "b") for d in decisions))
    experiment.tell(*(reward(d, None, d["arms"][1]) for d in decisions))
    wait_until(lambda: experiment.total("pending") == 0)
    earned = [[d["arms"][0] == "b" for d in decisions if d["holdout"] == h] for h in (False, True)]
    policy, holdout = (sum(group) / len(group) for group in earned)
    lift = experiment.report()["lift"]
    assert lift["estimate"] == pytest.approx(policy - holdout)
    assert lift["relative"] == pytest.approx(policy / holdout - 1)
    assert 0 < lift["interval"][0] < lift["estimate"] < lift["interval"][1]


def test_visits_of_one_subject_count_as_one_unit(trial):
    widths = []
    for subject_of in (lambda visit: visit, lambda visit: visit % 24):
        experiment = trial(model=BERNOULLI, holdout={"share": 0.5})
        decisions = [experiment.decide(subject=subject_of(visit)) for visit in range(120)]
        experiment.tell(*(reward(d, visit % 2) for visit, d in enumerate(decisions)))
        low, high = experiment.report()["lift"]["interval"]
        widths.append(high - low)
    assert widths[1] > 2 * widths[0]


def test_a_returning_subject_keeps_its_arms_and_its_side(trial):
    experiment = trial(arms=list("abcdefg"), plays=2, sticky_seconds=3600, holdout={"share": 0.5})
    first = [experiment.decide(subject=f"visitor {n}") for n in range(30)]
    again = [experiment.decide(subject=f"visitor {n}") for n in range(30)]
    assert [(d["arms"], d["holdout"]) for d in again] == [(d["arms"], d["holdout"]) for d in first]
    assert {decision["holdout"] for decision in first} == {False, True}
    assert [decision["round"] for decision in again] == list(range(31, 61))
    assert experiment.tell(reward(first[0], "good"), reward(again[0], "bad")) == (2, 0, 0)


def test_only_a_subjects_unavailable_arms_are_replaced(trial):
    experiment = trial(arms=list("abcde"), plays=2, sticky_seconds=3600)
    assert experiment.decide(subject="v")["arms"] == ["a", "b"]
    assert experiment.decide(subject="v", exclude=["a"])["arms"] == ["c", "b"]
    assert experiment.decide(subject="v")["arms"] == ["a", "b"]
    experiment.remember(e=["good"] * 9)
    answer(experiment.set_arms("retired", "a"))
    assert experiment.decide(subject="v")["arms"] == ["c", "b"]


def test_a_promise_ends_after_sticky_seconds(trial):
    experiment = trial(sticky_seconds=0.2)
    first = experiment.decide(subject="v")
    later = wait_until(lambda: (d := experiment.decide(subject="v"))["arms"] != ["a"] and d)
    assert (first["arms"], later["arms"]) == (["a"], ["b"])


def test_an_enrolled_subject_keeps_its_decision_past_a_prune_until_it_is_forgotten(trial):
    window = {"seconds": 0.05, "value": 0}
    experiment = trial(model=BERNOULLI, unit="subject", reward_window=window)
    experiment.decide(subject="first")
    first = experiment.decide(subject="v")
    wait_until(lambda: experiment.total("pending") == 0)
    for _ in range(2):
        assert answer(experiment.post("prune", {"older_than_seconds": 0}))["done"]
        assert answer(experiment.post("decisions", {"subject": "v"})) == first
    answer(experiment.post("forget", {"subjects": ["v"]}))
    assert experiment.decide(subject="v")["round"] == 3


def test_subjects_are_stored_only_as_hashes(trial, each_server):
    experiment = trial(sticky_seconds=60, holdout={"share": 0.5})
    answer(experiment.post("decisions", {"subject": "someone@example.org"}, key="k"), 201)
    with open_database(each_server.database_url) as database, database.reading() as bulk:
        for table in ("subjects", "decisions", "answers"):
            rows = bulk.connection.exec_driver_sql(f"SELECT * FROM {table}").all()
            assert rows
            assert "someone" not in repr([tuple(row) for row in rows])
    assert "someone" not in each_server.log()
