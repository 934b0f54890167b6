import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from markov_bandit_client import (
    Client,
    Conflict,
    Fallback,
    InvalidRequest,
    Local,
    NotFound,
    Paused,
    Receipt,
    Reward,
    Unavailable,
)

from tests.client.test_distribution import SOURCE
from tests.client.test_processes import WORKERS, in_forked_workers
from tests.support.servers import wait_until

QUICK = Local(poll=0.05, upload=0.02)
SUBJECTS = [{"subject": f"u{number}"} for number in range(40)]


def totals(trial):
    return trial.report()["round"], trial.total("observations")


def arms_for_subjects(experiment):
    return [decision.arms for decision in experiment.decide_batch(requests=SUBJECTS)]


def await_change(experiment, trial, **changes):
    trial.change(**changes)
    await_version(experiment, trial)


def await_version(experiment, trial):
    version = trial.get("allocation")["version"]
    wait_until(lambda: experiment.local_status().version == version)


def test_local_decisions_learn_and_reach_the_log_in_order(server, connect, create):
    trial, made = create(holdout={"share": 0.1}), []
    experiment = connect(server.url, local=QUICK)

    def has_learned():
        decisions = experiment.decide_batch(30)
        experiment.reward_many(Reward(each, each.arm, value=each.arm == "b") for each in decisions)
        made.extend(decisions)
        return any(each.arm == "b" and each.propensities[0] > 0.85 for each in decisions)

    wait_until(has_learned)
    made.append(experiment.decide(context={"hour": 7}, exclude=["b"], subject="ann"))
    experiment.close_client()
    export = server.http.get(f"{trial.path}/export", params={"format": "jsonl"})
    rows = [json.loads(line) for line in export.text.splitlines()]
    assert [
        (row["decision_id"], row["arm"], row["holdout"], row["propensity"]) for row in rows
    ] == [(each.id, each.arm, each.holdout, each.propensities[0]) for each in made]
    assert rows[-1]["context"] == {"hour": 7}
    assert totals(trial) == (len(made), len(made) - 1)


def test_an_outage_stops_no_decision_and_what_fits_the_queue_arrives_once(
    proxy, connect, create, caplog
):
    trial, experiment = create(), connect(proxy.url, local=Local(upload=0.02, queue=100))
    first = experiment.decide()
    experiment.flush()
    proxy.is_down = True
    receipts = [experiment.reward(experiment.decide(), value=1) for _ in range(60)]
    assert receipts == [Receipt(queued=1)] * 50 + [Receipt(dropped=1)] * 10
    proxy.faults += ["lose answer", None] * 3
    proxy.is_down = False
    experiment.flush()
    experiment.reward(first, value=1)
    experiment.close_client()
    status = experiment.local_status()
    assert (status.queued, status.sent, status.dropped) == (0, 102, 20)
    assert "the queue is full" in caplog.text
    assert totals(trial) == (51, 51)


def test_closing_in_an_outage_ends_at_the_deadline_and_reports_the_loss(
    proxy, connect, create, caplog
):
    create()
    experiment = connect(proxy.url, local=QUICK, deadline=1)
    experiment.decide()
    experiment.flush()
    proxy.is_down = True
    experiment.decide()
    experiment.close_client()
    assert experiment.local_status().dropped == 1
    assert "1 as the client closed" in caplog.text


@pytest.mark.slow
def test_closing_outlasts_the_deadline_while_the_backlog_moves(proxy, connect, create):
    trial, experiment = create(), connect(proxy.url, local=Local(poll=60, upload=60), deadline=3)
    experiment.decide_batch(4)
    too_large, wait = (413, {}), (503, {"Retry-After": "1"})
    proxy.faults += [too_large, too_large, wait, None, wait, None, too_large, wait, None, wait]
    experiment.close_client()
    assert totals(trial) == (4, 0)


def test_a_batch_past_the_body_limit_goes_in_parts(server, connect, create):
    trial, experiment = create(), connect(server.url, local=Local(poll=60, upload=60))
    experiment.decide_batch(requests=[{"context": {"prompt": "x" * 90_000}}] * 50)
    experiment.close_client()
    assert totals(trial) == (50, 0)


def test_refused_items_neither_block_nor_lose_the_others(server, connect, create, caplog):
    trial, experiment = create(), connect(server.url, local=Local(upload=60))
    decisions = experiment.decide_batch(5)
    experiment.reward(decisions[0], value=0.5)
    experiment.reward(decisions[1], value=1)
    experiment.reward(decisions[1], value=0)
    experiment.reward(decisions[2], arm=object(), value=1)
    experiment.reward(experiment.decide(context={str(n): n for n in range(201)}), value=1)
    experiment.reward(decisions[3], value=0)
    experiment.close_client()
    assert totals(trial) == (5, 2)
    assert experiment.local_status().dropped == 5
    assert "already has another reward" in caplog.text


def test_a_reward_waits_for_an_assignment_that_another_client_still_holds(
    server, proxy, connect, create
):
    trial = create()
    deciding, rewarding = connect(proxy.url, local=QUICK), connect(server.url, local=QUICK)
    deciding.decide()
    proxy.is_down = True
    decision = deciding.decide()
    rewarding.reward(decision.id, decision.arm, value=1)
    rewarding.flush()
    proxy.is_down = False
    wait_until(lambda: totals(trial) == (2, 1))


def test_the_first_decision_waits_for_an_allocation_or_falls_back(proxy, connect, create):
    experiment = connect(proxy.url, local=QUICK)
    with pytest.raises(NotFound):
        experiment.decide()
    create()
    proxy.is_down = True
    assert connect(proxy.url, Fallback(["a"], after=0.1), local=True).decide().fallback
    with pytest.raises(Unavailable):
        connect(proxy.url, local=True, deadline=0.1).decide()
    proxy.is_down = False
    assert experiment.decide().version == experiment.local_status().version


def test_mistakes_pausing_and_other_policies_are_refused_as_on_the_server(server, connect, create):
    trial, experiment = create(), connect(server.url, local=QUICK)
    for mistake in ({"exclude": ["x"]}, {"exclude": ["a", "b", "c"]}, {"subject": "a\n"}):
        with pytest.raises(InvalidRequest):
            experiment.decide(**mistake)
    experiment.add_arms(["d"])
    assert experiment.decide(exclude=["a", "b", "d"]).arm == "c"
    await_change(experiment, trial, status="paused")
    with pytest.raises(Paused):
        experiment.decide()
    assert connect(server.url, Fallback(["a"], after=30), local=True).decide().fallback
    trial.change(status="running", policy={"name": "klucb"})
    wait_until(lambda: experiment.local_status().version is None)
    with pytest.raises(Conflict):
        experiment.decide()


def test_a_subject_has_one_arm_on_every_client_and_the_servers_side_of_the_holdout(
    server, connect, create
):
    trial = create(plays=2, holdout={"share": 0.5})
    one, other = (connect(server.url, local=Local(poll=60, upload=60)) for _ in range(2))
    assert arms_for_subjects(one) == arms_for_subjects(other)
    assert len(set(arms_for_subjects(one))) > 2
    served = trial.post("decisions/batch", {"requests": SUBJECTS}).json()["items"]
    sides = [decision.holdout for decision in one.decide_batch(requests=SUBJECTS)]
    assert sides == [decision["holdout"] for decision in served]


@pytest.mark.parametrize("is_sticky", [False, True])
def test_only_a_promise_keeps_a_subject_from_the_frozen_leader(server, connect, create, is_sticky):
    trial = create(sticky_seconds=600 if is_sticky else None)
    experiment = connect(server.url, local=QUICK)
    before = arms_for_subjects(experiment)
    trial.remember(a=[0] * 20, b=[1] * 20, c=[0] * 20)
    await_change(experiment, trial, status="frozen")
    assert arms_for_subjects(experiment) == (before if is_sticky else [("b",)] * len(SUBJECTS))
    experiment.close_client()
    assert trial.report()["round"] == 2 * len(SUBJECTS)


def test_an_idempotency_key_names_one_assignment(server, connect, create):
    trial, experiment = create(), connect(server.url, local=Local(poll=60))
    assert len({experiment.decide(idempotency_key="view-1").arms for _ in range(9)}) == 1
    assert experiment.decide(idempotency_key="view-1").id == "3b3d481644680e8e35f9a074a686974e"
    experiment.close_client()
    assert totals(trial) == (1, 0)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forks_neither_lose_nor_double_anything(server, key, create):
    trial = create()
    with Client(server.url, verify=False) as client:

        def play(_):
            experiment = client.experiment(key, local=True)
            experiment.reward(experiment.decide(), value=1)

        def work(_):
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(play, range(100)))  # No close: the worker sends as it ends.

        play(None)  # Still queued when the workers are forked.
        in_forked_workers(work)
    assert totals(trial) == (100 * WORKERS + 1,) * 2


def test_a_process_that_never_closes_its_client_sends_its_queue_as_it_exits(server, key, create):
    trial = create()
    script = f"""
from markov_bandit_client import Client, Local
experiment = Client({server.url!r}).experiment({key!r}, local=Local(upload=60))
experiment.reward(experiment.decide(), value=1)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120, cwd=SOURCE)
    assert totals(trial) == (1, 1)
