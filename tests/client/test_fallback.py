import pytest
from markov_bandit_client import (
    Conflict,
    Fallback,
    InvalidRequest,
    Local,
    NotFound,
    Receipt,
    Unavailable,
)

from tests.support.experiments import BERNOULLI
from tests.support.servers import wait_until

THOMPSON = {"name": "thompson"}
QUICK = Local(poll=0.05, upload=0.02)
OUTAGE = (503, {"Retry-After": "3600"})
PATIENT = 30  # So that a slow test machine is no outage.


def running(proxy, connect, **settings):
    experiment = connect(proxy.url, fallback=Fallback(["b", "a"], **{"after": PATIENT} | settings))
    experiment.create(["a", "b", "c"], BERNOULLI)
    proxy.arrivals.clear()
    return experiment


def test_an_outage_gives_marked_fallback_arms_without_asking_again(proxy, connect, caplog):
    experiment = running(proxy, connect, plays=1, recheck=3600)
    proxy.faults += [OUTAGE] * 3
    *_, decision = (experiment.decide() for _ in range(3))
    assert (decision.fallback, decision.id, decision.arms) == (True, None, ("b",))
    assert "fallback arms" in caplog.text
    assert experiment.decide(exclude=["b"]).arms == ("a",)
    assert [spare.arms for spare in experiment.decide_batch(2)] == [("b",), ("b",)]
    assert experiment.reward(decision, value=1) == Receipt(dropped=1)
    assert experiment.reward(decision.id, "b", value=1) == Receipt(dropped=1)
    assert len(proxy.arrivals) == 3


def test_the_service_takes_over_again(proxy, connect):
    experiment = running(proxy, connect, recheck=0)
    proxy.faults += [OUTAGE] * 3
    assert [experiment.decide().fallback for _ in range(4)] == [True, True, True, False]


def test_failures_now_and_then_are_no_outage(proxy, connect):
    experiment = running(proxy, connect, recheck=3600)
    proxy.faults += [OUTAGE, OUTAGE, None] * 2
    assert [experiment.decide().fallback for _ in range(6)] == [True, True, False] * 2


def test_a_server_that_hangs_is_not_waited_for(proxy, connect):
    experiment = running(proxy, connect, after=0.1)
    proxy.faults.append("hang")
    assert experiment.decide().arms == ("b", "a")


def test_a_pause_falls_back_too(proxy, connect):
    experiment = running(proxy, connect)
    experiment.update(status="paused")
    assert experiment.decide().fallback


def test_a_reward_that_cannot_be_delivered_waits_in_the_queue(proxy, connect, caplog):
    experiment = running(proxy, connect)
    decision = experiment.decide()
    proxy.faults.append(OUTAGE)
    assert experiment.reward(decision, value=1) == Receipt(queued=1)
    assert "Queueing 1 rewards" in caplog.text
    experiment.flush()
    assert experiment.report()["total_reward"] == 1


def test_the_callers_mistakes_are_not_hidden(proxy, connect):
    experiment = running(proxy, connect)
    with pytest.raises(InvalidRequest):
        experiment.reward(experiment.decide(), value=0.9)
    proxy.faults.append(OUTAGE)
    with pytest.raises(Unavailable):
        experiment.decide(exclude=["a", "b"])
    with pytest.raises(Conflict):
        experiment.create(["x", "y"], BERNOULLI)


@pytest.mark.parametrize("local", [False, QUICK])
def test_a_deleted_experiment_falls_back_and_stays_deleted(server, connect, caplog, local):
    experiment = connect(server.url, Fallback(["a"], after=PATIENT, recheck=0), local)
    experiment.create(["a", "b"], BERNOULLI, policy=THOMPSON)
    earlier = experiment.decide()
    experiment.flush()
    experiment.delete()
    wait_until(lambda: experiment.decide().fallback)
    assert "fallback arms" in caplog.text
    assert experiment.reward(earlier, value=1).accepted == 0
    assert experiment.event("ann").accepted == 0
    with pytest.raises(NotFound):
        experiment.read()
    experiment.flush()
    experiment.create(["a", "b"], BERNOULLI, policy=THOMPSON)
    assert not experiment.decide().fallback
    assert experiment.reward(earlier, value=1).accepted == 0


@pytest.mark.parametrize("local", [False, QUICK])
def test_a_create_that_meets_an_outage_is_made_up_for_once(proxy, connect, local):
    fallback = Fallback(["a"], after=PATIENT, recheck=0, payloads={"a": {"steps": 1}})
    experiment = connect(proxy.url, fallback, local)
    proxy.faults += [OUTAGE] * 2
    assert experiment.create(["a", "b"], BERNOULLI, policy=THOMPSON) == {}
    assert experiment.decide().payload == {"steps": 1}
    assert not experiment.decide().fallback
    experiment.delete()
    wait_until(lambda: experiment.decide().fallback)


def test_a_refused_key_falls_back_too(proxy, connect):
    experiment = running(proxy, connect)
    proxy.faults.append((401, {}))
    assert experiment.decide().fallback


@pytest.mark.parametrize(
    "settings", [{"arms": []}, {"arms": ["a"], "plays": 2}, {"arms": ["a"], "after": 0}]
)
def test_a_fallback_that_cannot_work_is_refused(settings):
    with pytest.raises(ValueError, match="fallback"):
        Fallback(**settings)
