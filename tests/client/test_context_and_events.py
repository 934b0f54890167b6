import io
import json
from datetime import UTC, datetime

import numpy as np
import pytest
from markov_bandit_client import Busy, DecisionRequest, Event, Fallback, Receipt
from pyarrow import parquet

from tests.support.experiments import BERNOULLI
from tests.support.servers import wait_until


def rows_of(experiment, **query):
    return [json.loads(line) for line in b"".join(experiment.export("jsonl", **query)).splitlines()]


def test_context_and_propensities_reach_the_export_until_a_subject_is_forgotten(server, connect):
    experiment = connect(server.url)
    experiment.create(["a", "b"], BERNOULLI, propensities=True, min_share=0.5)
    context = {"age": np.int64(41), "taste": np.array([0.5, 1.0]), "city": None}
    assert experiment.decide(subject="ann", context=context).propensities == (0.5,)
    requests = [DecisionRequest("bob", {"age": 7}, exclude=["a"]), {"exclude": ["b"]}]
    assert [decision.arm for decision in experiment.decide_batch(requests=requests)] == ["b", "a"]
    assert rows_of(experiment)[0]["context"] == {"age": 41, "taste": [0.5, 1.0], "city": None}
    experiment.forget(["ann"])
    assert [row["context"] for row in rows_of(experiment)] == [None, {"age": 7}, None]
    assert [row["round"] for row in rows_of(experiment, after_round=2)] == [3]
    assert parquet.read_table(io.BytesIO(b"".join(experiment.export("parquet")))).num_rows == 3


def test_an_event_counts_once_though_its_answer_is_lost(proxy, connect):
    experiment = connect(proxy.url)
    window = {"seconds": 1, "value": 0}
    experiment.create(["a", "b"], {"family": "amount"}, unit="subject", reward_window=window)
    decision = experiment.decide(subject="ann")
    at = max(decision.created_at, datetime.now(UTC))
    proxy.faults.append("lose answer")
    assert experiment.events([Event("ann", 49.5, at=at), Event("ann")]) == Receipt(duplicates=2)
    wait_until(lambda: experiment.report()["pending"] == 0)
    assert experiment.report()["total_reward"] == 50.5


def test_full_arms_are_busy_until_the_limit_is_removed(server, connect):
    experiment = connect(server.url)
    experiment.create(["a", "b"], BERNOULLI)
    experiment.update(max_pending=1)
    experiment.decide_batch(2)
    with pytest.raises(Busy) as busy:
        connect(server.url, deadline=0.9).decide()
    assert busy.value.retry_after >= 1
    assert connect(server.url, Fallback(["a"], after=0.9)).decide().fallback
    experiment.update(max_pending=None)
    assert experiment.decide().round == 3


def test_arms_come_with_their_features(server, connect):
    experiment = connect(server.url)
    features = {"a": {"size": np.float32(2)}, "b": {"size": 3}}
    experiment.create(["a", "b"], BERNOULLI, policy={"name": "contextual"}, arm_features=features)
    stored = experiment.add_arms(["c"], arm_features={"c": {"size": 4}})
    assert stored["arm_features"] == {"a": {"size": 2}, "b": {"size": 3}, "c": {"size": 4}}
