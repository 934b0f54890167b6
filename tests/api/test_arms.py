import pytest

from tests.support.experiments import BERNOULLI, POLICIES, Trial, answer, pointers, problem, reward


@pytest.mark.parametrize("policy", POLICIES)
def test_a_better_arm_added_late_is_soon_tried_and_soon_leads(server, policy):
    experiment = Trial(server.http, model=BERNOULLI, policy={"name": policy})
    experiment.play(1000, lambda arm: 0, at_once=100)
    added = answer(experiment.post("arms", {"names": ["new", "a"]}))
    assert added["arms"] == ["a", "b", "c", "new"]
    first_rounds = experiment.play(4, lambda arm: arm == "new")
    assert ["new"] in [decision["arms"] for decision in first_rounds]
    experiment.play(20, lambda arm: arm == "new", at_once=2)
    assert experiment.report()["leaders"] == ["new"]


def test_a_retired_arm_rests_until_it_is_restored(trial):
    experiment = trial(plays=2)
    pending = experiment.decide()
    assert answer(experiment.set_arms("retired", "a"))["retired_arms"] == ["a"]
    assert all("a" not in decision["arms"] for decision in experiment.batch(10, exclude=["a"]))
    assert experiment.tell(reward(pending, "good", "a")) == (1, 0, 0)
    assert "a" not in experiment.report()["leaders"]
    problem(experiment.set_arms("retired", "b"), 409, "too-few-arms")
    assert pointers(experiment.set_arms("active", "a", "z")) == ["#/names/1"]
    assert experiment.arms("status") == {"a": "retired", "b": "active", "c": "active"}
    answer(experiment.set_arms("active", "a"))
    assert "a" in experiment.decide()["arms"]


def test_delta_times_the_active_arms_stays_fixed(trial):
    experiment = trial(policy={"name": "round_robin_klucb", "delta": 0.2})
    grown = answer(experiment.post("arms", {"names": ["d", "e", "f"]}))
    assert grown["policy"]["delta"] == pytest.approx(0.1)
    shrunk = answer(experiment.set_arms("retired", "a", "b", "c", "d"))
    assert shrunk["policy"]["delta"] == pytest.approx(0.3)


def test_arms_cannot_be_added_past_the_limit(trial):
    experiment = trial(arms=list(range(9_999)))
    assert pointers(experiment.post("arms", {"names": ["x", "y"]})) == ["#/names"]
    assert len(answer(experiment.post("arms", {"names": ["x"]}))["arms"]) == 10_000
    assert len(experiment.report()["arms"]) == 10_000


def test_names_are_compared_exactly(trial):
    names = ["1", "01", "a", "A", "a ", "é", "e\u0301", "канал 六", "a/b", "'; --", "%s", "😀"]
    experiment = trial(arms=[1, *names[1:]], plays=len(names))
    decision = experiment.decide()
    assert decision["arms"] == names
    experiment.tell(reward(decision, "good", 1))
    assert experiment.arms("observations") == {name: int(name == "1") for name in names}
