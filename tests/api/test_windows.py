from tests.support.experiments import BERNOULLI, problem, reward
from tests.support.servers import wait_until


def test_an_open_window_holds_its_reward_back(trial):
    experiment = trial(reward_window={"seconds": 3600, "state": "bad"})
    first, second = experiment.batch(2)
    assert experiment.tell(reward(first, "good"), reward(second, None)) == (2, 0, 0)
    assert [experiment.total(f) for f in ("observations", "skipped", "pending")] == [0, 1, 1]
    problem(experiment.send(reward(first, "bad")), 409, "reward-conflict")


def test_windows_close_without_traffic_and_later_rewards_are_late(trial):
    experiment = trial(plays=3, reward_window={"seconds": 1.5, "state": "bad"})
    decision = experiment.decide()
    assert experiment.tell(reward(decision, "good", "a"), reward(decision, None, "c")) == (2, 0, 0)
    wait_until(lambda: experiment.total("pending") == 0)
    learned = {"a": [0, 1], "b": [1, 0], "c": [0, 0]}
    assert experiment.arms("state_counts") == learned

    assert experiment.tell(reward(decision, "good", "a")) == (0, 1, 0)
    assert experiment.tell(reward(decision, "bad", "a")) == (0, 0, 1)
    assert experiment.tell(reward(decision, "good", "b")) == (0, 0, 1)
    assert experiment.tell(reward(decision, "good", "b")) == (0, 1, 0)
    report = experiment.report()
    assert (report["late"], report["defaulted"], report["total_reward"]) == (2, 1, 1)
    assert experiment.arms("state_counts") == learned
    logged = experiment.get(f"decisions/{decision['id']}")["rewards"][1]
    assert (logged["status"], logged["state"]) == ("defaulted", "bad")
    assert logged["late"] == {"state": "good", "value": 1}


def test_windows_keep_closing_as_decisions_keep_coming(trial):
    experiment = trial(model=BERNOULLI, plays=2, reward_window={"seconds": 0.05, "value": 0})
    for count in (1000, 1000, 1, 1, 498):
        experiment.batch(count)
    wait_until(lambda: experiment.total("pending") == 0)
    experiment.decide()
    wait_until(lambda: experiment.total("pending") == 0)
    assert experiment.report()["defaulted"] == experiment.total("observations") == 5002
