"""Subjects as the unit, and their events."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.experiments import BERNOULLI, Trial, answer, pointers, problem, reward
from tests.support.servers import wait_until

AMOUNT = {"family": "amount"}


def shop(create, seconds=3600, model=AMOUNT, **fields):
    window = {"seconds": seconds, "value": 0}
    return create(model=model, unit="subject", reward_window=window, **fields)


def send(experiment, *events):
    """Each event is an id, a subject and perhaps more fields."""
    body = [{"id": id_, "subject": subject, **dict(*more)} for id_, subject, *more in events]
    receipt = answer(experiment.post("events", {"events": body}))
    return receipt["accepted"], receipt["duplicates"]


def logged_value(experiment, decision):
    return [play["value"] for play in experiment.get(f"decisions/{decision['id']}")["rewards"]]


def ago(seconds):
    return {"at": (datetime.now(UTC) - timedelta(seconds=seconds)).isoformat()}


def test_asking_again_within_the_window_gives_the_same_decision(trial):
    experiment = shop(trial)
    first = experiment.decide(subject="u1")
    assert answer(experiment.post("decisions", {"subject": "u1"}), 200) == first
    requests = [{"subject": name} for name in ("u2", "u1", "u2")]
    items = answer(experiment.post("decisions/batch", {"requests": requests}), 201)["items"]
    assert [item["round"] for item in items] == [2, 1, 2]
    assert experiment.report()["round"] == 2


def test_a_decision_needs_a_subject_and_a_reward_is_refused(trial):
    experiment = shop(trial)
    assert pointers(experiment.post("decisions")) == ["#/subject"]
    batch = {"requests": [{"subject": "u1"}, {}]}
    assert pointers(experiment.post("decisions/batch", batch)) == ["#/requests/1/subject"]
    assert experiment.report()["round"] == 0
    refusal = problem(experiment.send(reward(experiment.decide(subject="u1"), 5)), 422)
    assert "/events" in refusal["detail"]


def test_events_are_summed_and_each_id_counts_once(trial):
    experiment = shop(trial)
    decision = experiment.decide(subject="u1")
    assert send(experiment, ("a", "u1", {"value": 10}), ("b", "u1"), ("a", "u1")) == (2, 1)
    assert send(experiment, ("c", "u1", {"value": 0.5}), ("b", "u1")) == (1, 1)
    assert logged_value(experiment, decision) == [11.5]


def test_a_bad_event_refuses_the_whole_request(server):
    experiment = shop(lambda **fields: Trial(server.http, **fields))
    experiment.decide(subject="u1")
    good = {"id": "a", "subject": "u1"}
    for field, value in (("value", "1"), ("at", "2026-01-01T00:00:00"), ("subject", "")):
        events = [good, {"id": "b", "subject": "u1", field: value}]
        assert pointers(experiment.post("events", {"events": events})) == [f"#/events/1/{field}"]
    assert send(experiment, ("a", "u1")) == (1, 0)
    assert "`unit`" in problem(Trial(server.http).post("events", {"events": [good]}), 422)["detail"]


def test_an_event_may_come_before_its_decision(trial):
    experiment = shop(trial)
    send(experiment, ("a", "u1", {"value": 3}), ("b", "u1", {"value": 40} | ago(120)))
    decision = experiment.decide(subject="u1")
    send(experiment, ("c", "u1", {"value": 4} | ago(20)), ("d", "u1", {"value": 50} | ago(120)))
    assert logged_value(experiment, decision) == [7]
    assert experiment.report()["unmatched_events"] == 1  # The other one is still waiting.


@pytest.mark.parametrize(("model", "total"), [(AMOUNT, 7), (BERNOULLI, 1)])
def test_a_closing_window_learns_the_sum_or_the_default(trial, model, total):
    experiment = shop(trial, 3, model, sticky_seconds=3600)
    send(experiment, ("a", "buyer", {"value": 3}), ("b", "buyer", {"value": 4}), ("c", "stranger"))
    requests = [{"subject": "buyer"}, {"subject": "looker"}]
    _, looked = answer(experiment.post("decisions/batch", {"requests": requests}), 201)["items"]
    wait_until(lambda: (report := experiment.report())["unmatched_events"] > report["pending"])
    send(experiment, ("d", "looker", ago(120)))
    report = experiment.report()
    figures = ("total_reward", "defaulted", "late", "unmatched_events")
    assert [report[name] for name in figures] == [total, 1, 1, 1]

    assert answer(experiment.post("decisions", {"subject": "looker"}), 200) == looked
