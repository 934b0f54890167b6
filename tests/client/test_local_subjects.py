"""Who counts, and who is enrolled at all, when clients decide for themselves."""

import time
from collections import Counter

import pytest
from markov_bandit_client import Local, Receipt

from tests.client.test_local import QUICK, SUBJECTS, arms_for_subjects, await_version
from tests.support.servers import wait_until

# The async client shares all of this code.
pytestmark = pytest.mark.parametrize("connect", ["sync"], indirect=True)

ON_DEMAND = Local(poll=0.05, upload=60)
NEVER_POLLS = Local(poll=60, upload=60)
FIXED = {"name": "fixed"}


@pytest.fixture
def by_subject(create):
    def trial(seconds=600, **fields):
        window = {"seconds": seconds, "value": 0}
        fields = {"model": {"family": "amount"}, "policy": FIXED} | fields
        return create(unit="subject", reward_window=window, **fields)

    return trial


def only(arm):
    """Shares that give one arm to every newcomer."""
    return {"min_share": {arm: 1}}


def test_a_subject_is_enrolled_once_and_its_events_add_up(server, connect, by_subject):
    trial, experiment = by_subject(seconds=1), connect(server.url, local=QUICK)
    first = experiment.decide(subject="ann")
    experiment.event("ann", 20)
    experiment.events([{"subject": "ann", "value": 1.5, "id": "order-1"}] * 2)
    experiment.event("ann", -5)
    experiment.flush()
    wait_until(lambda: trial.report()["pending"] == 0)
    assert experiment.decide(subject="ann") == first
    experiment.close_client()
    assert (trial.report()["round"], trial.report()["total_reward"]) == (1, 16.5)
    assert experiment.local_status().sent == 5


def test_a_window_runs_from_a_late_upload_on_both_sides(proxy, connect, by_subject):
    trial = by_subject(seconds=1, sticky_seconds=1)
    experiment = connect(proxy.url, local=ON_DEMAND)
    experiment.decide(subject="warm-up")
    experiment.flush()
    proxy.is_down = True
    first = experiment.decide(subject="ann")
    time.sleep(1.1)
    assert experiment.decide(subject="ann") == first
    experiment.event("ann", 20)
    proxy.is_down = False
    experiment.flush()
    assert experiment.decide(subject="ann") == first
    wait_until(lambda: experiment.decide(subject="ann").id != first.id)
    experiment.event("ann", 3)
    experiment.close_client()
    wait_until(lambda: trial.report()["pending"] == 0)
    assert (trial.report()["round"], trial.report()["total_reward"]) == (3, 23)


def test_each_enrolment_is_a_new_draw_and_a_new_process_learns_its_number(
    server, connect, by_subject
):
    trial = by_subject(seconds=0.2, sticky_seconds=0.2)
    arms, rounds = [], []
    one, restarted = (connect(server.url, local=NEVER_POLLS) for _ in range(2))
    for experiment in (one, one, restarted, restarted):
        arms.append(arms_for_subjects(experiment))
        experiment.flush()
        rounds.append(trial.report()["round"] / len(SUBJECTS))
        time.sleep(0.25)
    assert rounds == [1, 2, 2, 3]  # The third repeated the first draw, so it was not counted.
    assert arms[0] == arms[2]
    assert arms[0] != arms[1] != arms[3] != arms[0]


def test_processes_that_disagree_settle_on_the_first_upload(server, connect, by_subject):
    trial = by_subject(**only("a"))
    one, other = (connect(server.url, local=NEVER_POLLS) for _ in range(2))
    assert one.decide(subject="ann").arm == "a"
    one.flush()
    trial.change(**only("b"))
    assert other.decide(subject="ann").arm == "b"
    other.flush()
    assert other.decide(subject="ann").arm == "a"
    assert trial.arms("plays") == {"a": 1, "b": 0, "c": 0}


def test_an_enrolment_that_was_refused_is_made_at_the_next_visit(server, connect, by_subject):
    trial, experiment = by_subject(), connect(server.url, local=NEVER_POLLS)
    experiment.decide(subject="ann", context={str(number): 0 for number in range(201)})
    experiment.flush()
    experiment.decide(subject="ann")
    experiment.flush()
    assert trial.report()["round"] == 1


@pytest.mark.parametrize("unit", ["subject", "decision"])
def test_a_retired_or_excluded_arm_gets_a_stable_stand_in(
    server, connect, create, by_subject, unit
):
    trial = by_subject() if unit == "subject" else create(policy=FIXED, sticky_seconds=600)
    experiment = connect(server.url, local=QUICK)
    first = arms_for_subjects(experiment)
    without = [each.arms for each in experiment.decide_batch(requests=SUBJECTS, exclude=["a"])]
    assert ("a",) in first
    assert ("a",) not in without
    assert all(own in (("a",), given) for own, given in zip(first, without, strict=True))
    assert arms_for_subjects(experiment) == first
    trial.set_arms("retired", "a")
    trial.change(**only("b"))
    await_version(experiment, trial)
    assert arms_for_subjects(experiment) == without
    experiment.close_client()
    assert experiment.local_status().dropped == 0
    visits = first if unit == "subject" else 2 * (first + without)
    assert trial.arms("plays") == Counter(arm for (arm,) in visits)


def test_a_return_visit_names_the_current_version_so_no_prune_can_orphan_it(
    server, connect, create
):
    trial = create(policy=FIXED, sticky_seconds=30 * 86_400, **only("a"))
    experiment = connect(server.url, local=QUICK)
    first = experiment.decide(subject="ann")
    trial.change(**only("b"))
    await_version(experiment, trial)
    again = experiment.decide(subject="ann")
    assert (again.arm, again.version > first.version) == ("a", True)
    experiment.reward(again, value=1)
    experiment.flush()
    assert [each["source"] for each in trial.get("decisions")["items"]] == ["local", "promise"]
    assert trial.arms("observations")["a"] == 1


def test_no_subject_changes_arm_without_evidence(server, connect, create):
    trial = create(arms=[f"arm-{number}" for number in range(100)])
    trial.remember(**{arm: [0, 1] for arm in trial.definition["arms"]})
    experiment = connect(server.url, local=QUICK)
    before = arms_for_subjects(experiment)
    experiment.flush()
    time.sleep(0.6)  # The server weighs again after half a second.
    await_version(experiment, trial)
    assert arms_for_subjects(experiment) == before


def test_a_recreated_experiment_enrols_its_subjects_anew(server, connect, by_subject):
    by_subject()
    experiment = connect(server.url, local=QUICK)
    experiment.decide(subject="ann")
    experiment.flush()
    experiment.delete()
    wait_until(lambda: experiment.local_status().version is None)
    trial = by_subject()
    experiment.decide(subject="ann")
    experiment.flush()
    assert trial.report()["round"] == 1


def test_the_server_and_a_client_enrol_the_same_people(server, connect, create):
    trial = create(
        policy={"name": "top_two"},
        control="c",
        traffic=0.5,
        audience={"country": ["NO"]},
        overrides={"u0": "b"},
        payloads={"b": {"steps": 3}, "c": {"steps": 1}},
    )
    countries = ["SE", "NO", "NO", "NO"] * 10
    requests = [
        who | {"context": {"country": c}} for who, c in zip(SUBJECTS, countries, strict=True)
    ]
    local = connect(server.url, local=NEVER_POLLS)
    made, served = (each.decide_batch(requests=requests) for each in (local, connect(server.url)))
    assert {each.reason for each in made} == {None, "override", "audience", "traffic"}
    for here, there in zip(made, served, strict=True):
        assert (here.reason, here.enrolled) == (there.reason, there.enrolled)
        assert here.payload == trial.definition["payloads"].get(here.arm)
        if not here.enrolled:
            assert (here.id, here.arms, here.payloads) == (there.id, there.arms, there.payloads)
            assert local.reward(here, value=1) == Receipt(ignored=1)
    local.flush()
    assert local.local_status().sent == sum(each.enrolled for each in made)


def test_outsiders_events_are_not_uploaded_unless_another_process_has_let_them_in(
    server, connect, by_subject
):
    trial = by_subject(traffic=0.3)
    behind, ahead = (connect(server.url, local=NEVER_POLLS) for _ in range(2))
    inside = sum(each.enrolled for each in behind.decide_batch(requests=SUBJECTS))
    behind.events(SUBJECTS)
    behind.flush()
    status = behind.local_status()
    assert (status.sent, status.ignored) == (2 * inside, len(SUBJECTS) - inside)
    trial.change(traffic=1)
    arms_for_subjects(ahead)
    behind.events(SUBJECTS)
    behind.flush()
    assert behind.local_status().sent == status.sent + len(SUBJECTS)


def test_a_shipment_reaches_everyone_at_the_next_poll_and_can_be_reopened(
    server, connect, by_subject
):
    trial = by_subject(traffic=0.8, holdout={"share": 0.3}, overrides={"u0": "a"})
    experiment = connect(server.url, local=QUICK)
    before = arms_for_subjects(experiment)
    experiment.flush()
    sent = experiment.local_status().sent
    experiment.ship(["b"])
    await_version(experiment, trial)
    assert set(arms_for_subjects(experiment)) == {("b",)}
    experiment.events(SUBJECTS)
    experiment.flush()
    assert experiment.local_status().sent == sent
    experiment.reopen()
    await_version(experiment, trial)
    assert arms_for_subjects(experiment) == before
