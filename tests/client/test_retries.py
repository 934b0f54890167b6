from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from markov_bandit_client import Observation, Receipt, Refused, Unavailable


@pytest.fixture
def experiment(proxy, connect):
    experiment = connect(proxy.url)
    experiment.create(["a", "b"], {"family": "bernoulli"})
    proxy.arrivals.clear()
    return experiment


def test_a_write_whose_answer_is_lost_counts_once(proxy, experiment):
    proxy.faults += ["lose answer", None] * 5
    decision = experiment.decide()
    assert [later.round for later in experiment.decide_batch(2)] == [2, 3]
    assert experiment.reward(decision, value=1) == Receipt(duplicates=1)
    experiment.add_history([Observation("b", value=0)])
    assert experiment.add_arms(["c"])["arms"] == ["a", "b", "c"]
    report = experiment.report()
    assert (report["round"], sum(arm["observations"] for arm in report["arms"])) == (3, 2)
    proxy.faults.append("lose answer")
    experiment.delete()
    assert len(proxy.arrivals) == 13


def test_a_try_that_hangs_times_out_and_is_repeated(proxy, connect, experiment):
    proxy.faults.append("hang")
    assert connect(proxy.url, timeout=0.3).decide().round == 1
    assert experiment.read()["round"] == 1


def test_waits_grow_while_the_server_is_in_trouble(proxy, experiment):
    proxy.faults += [(status, {}) for status in (500, 502, 429, 503)]
    assert experiment.decide().round == 1
    assert proxy.arrivals[-1] - proxy.arrivals[-2] >= 0.2  # Half of 0.05 s, doubled three times.


def test_retry_after_is_waited_out(proxy, experiment):
    proxy.faults.append((503, {"Retry-After": "1"}))
    experiment.decide()
    assert proxy.arrivals[1] - proxy.arrivals[0] >= 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_retry_after_beyond_the_deadline_ends_the_call(proxy, experiment, as_date):
    in_an_hour = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    proxy.faults.append((503, {"Retry-After": in_an_hour if as_date else "3600"}))
    with pytest.raises(Unavailable, match="after try 1: 503"):
        experiment.decide()


def test_a_refusal_is_not_repeated(proxy, experiment):
    proxy.faults.append((301, {"Location": "/elsewhere"}))
    with pytest.raises(Refused, match="did not come from markov-bandit"):
        experiment.decide()
    assert len(proxy.arrivals) == 1


def test_a_success_page_from_something_else_is_an_outage(proxy, connect, experiment):
    proxy.faults += [(200, {})] * 20
    with pytest.raises(Unavailable):
        connect(proxy.url, deadline=0.2).decide()


def test_fail_fast_waits_only_for_a_server_that_has_answered(proxy, connect, experiment):
    hasty = connect(proxy.url, fail_fast=True)
    proxy.faults += ["lose answer", None, "lose answer"]
    with pytest.raises(Unavailable, match=f"no answer from {proxy.url}"):
        hasty.read()
    assert hasty.read() == hasty.read()
