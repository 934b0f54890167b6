import csv
import io
import json
import re
from datetime import datetime

import duckdb
import httpx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.experiments.reporting.csv_escaping import escape_cell, unescape_cell
from tests.support.experiments import BERNOULLI, Trial, answer, pointers, reward

FORMULAS = [
    " =1+1",
    "a;=1+1",
    "a; @SUM(1)",
    'a;"=1+1',
    "\u00a0+1+1",
    "＝1+1",
    "-1+1",
    "'=x",
    "a;'b",
]
LIVE = re.compile(r'[\s"]*[=+\-@＝]')


def export(experiment, format_, **query):
    path = f"{experiment.path}/export"
    return experiment.http.get(path, params={"format": format_, **query}).raise_for_status()


def json_rows(experiment, **query):
    return list(map(json.loads, export(experiment, "jsonl", **query).content.splitlines()))


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_no_cell_is_a_formula_however_a_spreadsheet_splits_it(server, delimiter):
    experiment = Trial(server.http, arms=FORMULAS, plays=len(FORMULAS))
    decision = experiment.decide()
    text = export(experiment, "csv").text
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
    assert not list(filter(LIVE.match, cells))
    arms = [unescape_cell(row["arm"]) for row in csv.DictReader(io.StringIO(text))]
    assert arms == decision["arms"]


@given(st.text("a1 ;'\"=-\t"))
def test_escaping_can_be_undone_exactly(text):
    assert unescape_cell(escape_cell(text)) == text


def test_duckdb_and_pandas_read_from_parquet_what_json_lines_hold(trial, tmp_path):
    experiment = trial(arms=["=1+1", "é", "7"], plays=2, holdout={"share": 0.2})
    experiment.remember(é=["good", "bad"])
    made = experiment.batch(1000) + experiment.batch(600)
    experiment.tell(reward(made[0], "good"), reward(made[-1], None))
    expected = json_rows(experiment)
    assert len(expected) == 3202
    for row in expected:
        for column in ("created_at", "reported_at"):
            row[column] = row[column] and datetime.fromisoformat(row[column])
    file = tmp_path / "log.parquet"
    file.write_bytes(export(experiment, "parquet").content)

    table = duckdb.read_parquet(str(file))
    assert [dict(zip(table.columns, row, strict=True)) for row in table.fetchall()] == expected
    frame = pd.read_parquet(file).astype(object)
    assert frame.where(frame.notna(), None).to_dict("records") == expected


def test_every_format_holds_the_context_and_each_slots_propensity(server):
    experiment = Trial(server.http, plays=2, model=BERNOULLI, propensities=True)
    experiment.remember(a=[1, 1, 0], b=[0, 1], c=[0, 0])
    context = {"note": 'a;=1+1 "é"\n', "embedding": [0.1, 2], "known": None}
    decision = experiment.decide(context=context)
    expected = [(propensity, context) for propensity in decision["propensities"]]
    assert [(row["propensity"], row["context"]) for row in json_rows(experiment)[7:]] == expected
    table = export(experiment, "csv").text
    assert ";" not in table
    for frame in (
        pd.read_csv(io.StringIO(table))[7:],
        pd.read_parquet(io.BytesIO(export(experiment, "parquet").content))[7:],
    ):
        assert list(zip(frame.propensity, map(json.loads, frame.context), strict=True)) == expected


def test_an_empty_log_is_a_parquet_file_with_the_columns(server):
    frame = pd.read_parquet(io.BytesIO(export(Trial(server.http), "parquet").content))
    assert (len(frame), list(frame.columns[-3:])) == (0, ["propensity", "context", "subject"])


def test_after_round_gives_only_later_decisions_and_the_headers_show_a_gap(trial):
    experiment = trial()
    experiment.remember(a=["good"])
    experiment.batch(5)
    assert [row["round"] for row in json_rows(experiment, after_round=0)] == [None, 1, 2, 3, 4, 5]
    assert [row["round"] for row in json_rows(experiment, after_round=3)] == [4, 5]
    assert json_rows(experiment, after_round=10**30) == []
    answer(experiment.post("prune", {"older_than_seconds": 0}))
    experiment.batch(2)
    headers = export(experiment, "csv", after_round=3).headers
    assert (headers["X-First-Round"], headers["X-Last-Round"]) == ("6", "7")
    refused = experiment.http.get(f"{experiment.path}/export?after_round=-1")
    assert pointers(refused) == ["#/after_round"]


def prune(experiment):
    while not answer(experiment.post("prune", {"older_than_seconds": 0}))["done"]:
        pass


def delete(experiment):
    experiment.http.delete(experiment.path).raise_for_status()


def replace(experiment):
    delete(experiment)
    Trial(experiment.http, **experiment.definition).batch(5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overtake", "imported"), [(prune, False), (prune, True), (delete, False), (replace, True)]
)
def test_an_export_that_is_overtaken_breaks_off(trial, overtake, imported):
    # Long names make the export larger than the sockets' buffers, so it waits for this reader.
    arms = [f"{number:😀<200}" for number in range(10)]
    experiment = trial(arms=arms, plays=10, model=BERNOULLI)
    for _ in range(6):
        experiment.remember(**{arms[0]: [1] * 4000}) if imported else experiment.batch(400)
    with experiment.http.stream("GET", f"{experiment.path}/export?format=jsonl") as response:
        overtake(experiment)
        with pytest.raises(httpx.RemoteProtocolError, match="incomplete chunked read"):
            response.read()
