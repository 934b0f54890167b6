"""Named metrics on rewards and events, from the request to the export."""

import csv
import io
import json

import pandas as pd

from service.store import connecting, recounting
from tests.support.experiments import BERNOULLI, Trial, answer, pointers, problem, reward

METRICS = {"cost": {}, "change": {"family": "gaussian"}, "won": {"from": "reward"}}


def measured(decision, **metrics):
    return {"decision_id": decision["id"], "arm": decision["arms"][0], "metrics": metrics}


def exported(experiment, format_="jsonl"):
    body = experiment.http.get(f"{experiment.path}/export?format={format_}").content
    return list(map(json.loads, body.splitlines())) if format_ == "jsonl" else io.BytesIO(body)


def test_each_name_counts_once_for_a_play_with_the_reward_or_apart_from_it(trial, each_server):
    experiment = trial(model=BERNOULLI, metrics=METRICS)
    first, second, _ = experiment.batch(3)
    both = reward(first, 1) | measured(first, cost=0.5)
    assert experiment.tell(both, both, measured(second, cost=2)) == (2, 1, 0)
    assert experiment.total("observations") == 1
    assert experiment.tell(reward(second, 0), measured(first, cost=0.5, change=-3)) == (2, 0, 0)
    assert experiment.tell(both, measured(first, change=-3)) == (0, 2, 0)
    refused = experiment.send(measured(second, change=1), measured(first, cost=0.6))
    problem(refused, 409, "reward-conflict")
    values = [[row[name] for name in METRICS] for row in exported(experiment)]
    assert values == [[0.5, -3, 1], [2, None, 0], [None, None, None]]
    answer(experiment.post("prune", {"older_than_seconds": 0}))
    assert experiment.tell(measured(second, change=1)) == (0, 0, 1)
    with connecting.open_database(each_server.database_url) as database:
        assert recounting.verify(database, experiment.key) == []


def test_a_name_that_no_metric_reads_or_an_impossible_value_is_refused(server):
    experiment = Trial(server.http, model=BERNOULLI, metrics=METRICS)
    decision = experiment.decide()
    for name, value in (("a/b", 1), ("won", 1), ("reward", 1), ("cost", -1)):
        refused = experiment.send(reward(decision, 1), measured(decision, **{name: value}))
        assert pointers(refused) == [f"#/rewards/1/metrics/{name.replace('/', '~1')}"]
    assert pointers(experiment.send(measured(decision))) == ["#/rewards/0/value"]
    assert experiment.total("observations") == 0


def test_the_export_joins_on_a_subjects_hash_and_has_a_column_for_each_metric(server):
    metrics = {"Value": {"from": "refund"}, "=size": {"per": "report"}}
    window = {"seconds": 3600, "value": 0}
    shop = Trial(
        server.http, model=BERNOULLI, unit="subject", reward_window=window, metrics=metrics
    )
    for name in ("ann", "bob"):
        shop.decide(subject=name)
    said = [("refund", 4), ("refund", -1), ("=size", 10), ("=size", 20), ("=size", -7)]
    events = [{"id": n, "subject": "bob", "name": k, "value": v} for n, (k, v) in enumerate(said)]
    answer(shop.post("events", {"events": events}))
    unknown = {"events": [{"id": "x", "subject": "bob", "name": "Value"}]}
    assert pointers(shop.post("events", unknown)) == ["#/events/0/name"]

    [bob] = answer(shop.post("subjects/hashes", {"subjects": ["bob"]}))["hashes"]
    frame = pd.read_parquet(exported(shop, "parquet")).set_index("subject")
    assert list(frame.loc[bob, ["round", "metric.Value", "=size"]]) == [2, 3, 15]
    header = next(csv.reader(io.TextIOWrapper(exported(shop, "csv"))))
    assert header[-3:] == ["subject", "metric.Value", "'=size"]
