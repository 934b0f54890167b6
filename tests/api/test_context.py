"""Contexts in the log, and forgetting them."""

import json
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from sqlalchemy import func, select

from service.experiments.schemas.requests import DecisionRequest
from service.store import connecting, recounting, tables
from service.store.loading import find
from tests.support.any_json import JSON_VALUES, NAMES
from tests.support.experiments import BERNOULLI, Trial, answer, pointers, problem, reward

CONTEXT = {"town": "Tromsø\0", "age": 41, "new": True, "plan": None, "taste": [0.25, -1e300]}


def contexts(experiment):
    return [decision["context"] for decision in experiment.get("decisions")["items"]]


def stored_subjects(server, key):
    """How many rows name a subject, among the subjects and among the decisions."""
    with connecting.open_database(server.database_url) as database, database.reading() as bulk:
        id_ = find(bulk, key).id
        return [
            bulk.connection.scalar(
                select(func.count(column)).where(column.table.c.experiment_id == id_)
            )
            for column in (tables.subjects.c.hash, tables.decisions.c.subject)
        ]


def test_every_policy_logs_the_context_and_why_it_served(trial):
    experiment = trial()
    experiment.decide(context=CONTEXT, exclude=["b"])
    requests = [{"context": {"n": 1}, "exclude": ["a"]}, {}]
    answer(experiment.post("decisions/batch", {"requests": requests, "exclude": ["c"]}), 201)
    experiment.change(status="frozen")
    experiment.batch(2, context={"n": 2})
    log = experiment.get("decisions")["items"]
    assert contexts(experiment) == [CONTEXT, {"n": 1}, None, {"n": 2}, {"n": 2}]
    assert [decision["exclude"] for decision in log] == [["b"], ["a", "c"], ["c"], [], []]
    assert [decision["source"] for decision in log] == ["warm-up"] * 3 + ["frozen"] * 2


@pytest.mark.parametrize(
    "context",
    [
        {f"f{index}": 1 for index in range(201)},
        {"one": [0] * 2000, "other": [0] * 49},
        {"nested": {"one": "secret"}, "nested.one": "secret"},
        {"words": [f"secret{index}" for index in range(201)]},
        {"deep": json.loads("[" * 20 + '"secret"' + "]" * 20)},
        {"essay": "secret" * 20_000},
        {"huge": 10**400},
        {"missing": float("nan")},
        {"list": [float("inf")]},
    ],
)
def test_a_context_past_the_limits_is_refused_without_being_quoted(server, context):
    experiment = Trial(server.http)
    response = server.http.post(
        f"{experiment.path}/decisions",
        content=json.dumps({"context": context}),
        headers={"content-type": "application/json"},
    )
    problem(response, 422)
    assert "secret" not in response.text + server.log()
    assert experiment.report()["round"] == 0


@settings(max_examples=300)
@given(st.dictionaries(NAMES, JSON_VALUES))
def test_any_context_is_refused_or_becomes_flat_features_that_can_be_stored(context):
    try:
        features = DecisionRequest(context=context).context
    except ValidationError:
        return
    stored = orjson.loads(orjson.dumps(features))
    assert stored == features == DecisionRequest(context=stored).context
    for value in features.values():
        assert not isinstance(value, dict)
        assert not isinstance(value, list) or all(type(x) in (int, float) for x in value)


def test_a_context_at_the_limits_is_taken(server):
    context = {f"f{index}": index for index in range(199)} | {"embedding": [0.5] * 1849}
    experiment = Trial(server.http)
    experiment.decide(context=context)
    assert contexts(experiment) == [context]


def test_a_batch_takes_a_count_or_requests_and_is_all_or_nothing(server):
    experiment = Trial(server.http)
    for body in ({}, {"count": 1, "requests": [{}]}, {"requests": [{}], "context": {}}):
        problem(experiment.post("decisions/batch", body), 422)
    body = {"requests": [{}, {"exclude": ["a", "b"]}], "exclude": ["c"]}
    assert pointers(experiment.post("decisions/batch", body)) == ["#/requests/1/exclude"]
    assert experiment.report()["round"] == 0


def test_forgetting_erases_a_subject_and_keeps_what_was_learned(trial, each_server):
    experiment = trial(model=BERNOULLI, sticky_seconds=3600, holdout={"share": 0.5})
    made = [experiment.decide(subject=name, context={"who": name}) for name in ("x", "y", "x")]
    experiment.tell(reward(made[0], 1), reward(made[1], 1))
    assert answer(experiment.post("forget", {"subjects": ["x", "nobody"]})) == {"forgotten": 2}
    assert contexts(experiment) == [None, {"who": "y"}, None]
    assert stored_subjects(each_server, experiment.key) == [1, 1]

    assert experiment.tell(reward(made[2], 1)) == (1, 0, 0)
    assert experiment.report()["total_reward"] == 3
    assert stored_subjects(each_server, experiment.key) == [1, 1]
    with connecting.open_database(each_server.database_url) as database:
        assert recounting.verify(database, experiment.key) == []


def test_forgetting_amid_decisions_leaves_no_context_without_its_subject(trial, each_server):
    experiment = trial(sticky_seconds=3600)
    calls = [("decisions", {"subject": "x", "context": {"n": 1}}), ("forget", {"subjects": ["x"]})]
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda call: experiment.post(*call).is_success, calls * 30))
    _, named = stored_subjects(each_server, experiment.key)
    assert sum(context is not None for context in contexts(experiment)) == named
