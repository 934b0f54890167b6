import json
import math
import random
import uuid
from collections import Counter
from itertools import pairwise

import pytest
from typer.testing import CliRunner

from service.cli.main import app
from tests.support.experiments import BERNOULLI, Trial, reward
from tests.support.servers import free_port

pytestmark = pytest.mark.slow


@pytest.fixture
def send(server, tmp_path):
    def imported(key, rows, *options, header="arm,state"):
        log = tmp_path / "log.csv"
        log.write_text("\n".join([header, *rows]), encoding="utf-8")
        return CliRunner().invoke(app, ["import", key, str(log), "--url", server.url, *options])

    return imported


def test_a_log_of_many_requests_loses_no_transition(server, send):
    # With such names, 6,000 rows are too much for one request.
    arms, names = ["界" * 200, "b"], ["🙁" * 200, "🙂" * 200]
    states = [{"name": name, "reward": index} for index, name in enumerate(names)]
    trial = Trial(server.http, arms=arms, model={"family": "markov", "states": states})
    rng = random.Random(0)
    paths = {arm: rng.choices([0, 1], k=3000) for arm in arms}
    rows = [f"{arm},{names[paths[arm][step]]}" for step in range(3000) for arm in arms]
    result = send(trial.key, rows)
    assert result.exit_code == 0, result.stderr
    assert "6,000 observations of 2 arms" in result.stdout
    for arm, found in trial.arms("transition_counts").items():
        counts = Counter(pairwise(paths[arm]))
        assert found == [[counts[x, y] for y in (0, 1)] for x in (0, 1)]


def test_the_same_log_again_adds_nothing_but_another_does(server, send):
    trial = Trial(server.http)
    for rows, total in ((["a,good"], 1), (["a,good"], 1), (["a,good", "a,bad"], 3)):
        assert send(trial.key, rows).exit_code == 0
        assert trial.total("observations") == total


@pytest.mark.parametrize(
    ("model", "cells", "options", "mean"),
    [
        (BERNOULLI, ["TRUE", "0", "1", "false"], [], 0.5),
        (BERNOULLI, ["click", "0"], ["--reward", "click=1"], 0.5),
        ({"family": "gaussian", "sigma": 1}, ["-1.5", "4"], [], 1.25),
        ({"family": "poisson"}, ["3", "0.0"], [], 1.5),
        ({"family": "exponential"}, ["0.5", "1e1"], [], 5.25),
    ],
)
def test_every_family_takes_its_values(server, send, model, cells, options, mean):
    trial = Trial(server.http, model=model)
    rows = [f"b;{cell}" for cell in cells]
    result = send(trial.key, rows, "--state-column", "value", *options, header="Arm;Value")
    assert result.exit_code == 0, result.stderr
    assert trial.arms("mean") == {"a": None, "b": mean, "c": None}


def test_an_export_moves_to_another_experiment_without_bridging_its_gaps(server, send):
    source, target = Trial(server.http, plays=3), Trial(server.http)
    decisions = source.batch(5)
    states = {0: "good", 1: "good", 3: "bad", 4: "good"}
    source.tell(*(reward(decisions[index], state, "a") for index, state in states.items()))
    header, *rows = server.http.get(f"{source.path}/export?format=csv").text.splitlines()
    result = send(target.key, rows, header=header)
    assert result.exit_code == 0, result.stderr
    assert target.arms("transition_counts")["a"] == [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("fields", "good", "bad", "message"),
    [
        ({}, "a,good", "d,good", "the experiment has no arm 'd'"),
        ({}, "a,good", "a,godo", "nor among the model's states: 'bad', 'good'"),
        ({}, "a,good", "a,1.0", "unknown state '1'"),
        ({"model": BERNOULLI}, "a,1", "a,0.9", "a Bernoulli value is 0, 1"),
        ({"model": {"family": "poisson"}}, "a,1", "a,-2", "a whole number from 0"),
    ],
)
def test_a_fault_in_the_last_row_is_named_and_nothing_is_sent(
    server, send, fields, good, bad, message
):
    trial = Trial(server.http, **fields)
    result = send(trial.key, [good] * 25_000 + [bad])
    assert result.exit_code == 1
    assert "log.csv, line 25002: " in result.stderr
    assert message in result.stderr
    assert trial.total("observations") == 0


def test_an_unknown_experiment_is_named(send):
    result = send("absent", ["a,good"])
    assert result.exit_code == 1
    assert "404" in result.stderr
    assert "absent" in result.stderr


LOAD_TEST = ["--arm-column", "label", "--state-column", "elapsed", "--levels", "3", "--minimize"]


def test_a_load_test_becomes_a_running_experiment(server, send):
    rng, key = random.Random(0), f"load-{uuid.uuid4().hex}"
    times = {
        arm: [round(rng.lognormvariate(mu + step // 20 % 2, 0.3)) for step in range(400)]
        for arm, mu in (("slow", 6), ("fast", 5))
    }
    rows = [f"{arm},{elapsed},true" for arm in times for elapsed in times[arm]]
    for _ in range(2):
        result = send(key, rows, *LOAD_TEST, "--create", header="label,elapsed,success")
        assert result.exit_code == 0, result.stderr
    path = f"/v1/experiments/{key}"
    experiment, report = (server.http.get(path + route).json() for route in ("", "/report"))
    assert (experiment["policy"]["name"], experiment["goal"]) == ("round_robin_klucb", "minimize")
    assert report["leaders"] == ["fast"]
    bounds = [0, *(state.get("up_to", math.inf) for state in experiment["model"]["states"])]
    for arm in report["arms"]:
        counts = [sum(a < t <= b for t in times[arm["name"]]) for a, b in pairwise(bounds)]
        assert arm["state_counts"] == counts
        assert sum(map(sum, arm["transition_counts"])) == 399
    exported = server.http.get(f"{path}/export?format=jsonl").text.splitlines()
    assert [json.loads(line)["value"] for line in exported] == times["slow"] + times["fast"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--minimize"], 'create it with "goal": "minimize"'),
        (["--levels", "2"], "needs a model whose states have `up_to`"),
        (["--plays", "2"], "add --create"),
    ],
)
def test_options_that_do_not_suit_the_experiment_are_refused(server, send, options, message):
    trial = Trial(server.http)
    result = send(trial.key, ["a,1", "a,0"], *options)
    assert (result.exit_code, trial.total("observations")) == (1, 0)
    assert message in result.stderr


def test_a_wide_log_is_imported_without_bridging_its_gaps(server, send):
    trial = Trial(server.http)
    rows = ["good,bad", "NA,bad", "bad,good", "bad,"]
    result = send(trial.key, rows, "--wide", header="a,b")
    assert "line 3" in result.stderr
    counts = trial.arms("transition_counts")
    assert (counts["a"], counts["b"]) == ([[1, 0], [0, 0]], [[1, 1], [0, 0]])


@pytest.mark.parametrize(
    ("header", "rows", "options"),
    [
        ("arm,plays,total", ["a,25000,1251", "b,1001,80"], []),
        (
            "Day,Variant,Visitors,Orders",
            ['1,a,"20,000","1,251"', "2,a,5000,0", '1,b,"1,001",80', 'Total,,"26,001","1,331"'],
            ["--arm-column", "variant", "--plays-column", "visitors", "--state-column", "orders"],
        ),
    ],
)
def test_totals_become_plays_and_successes_once(server, send, header, rows, options):
    key = uuid.uuid4().hex
    for _ in range(2):
        result = send(key, rows, "--totals", "--create", *options, header=header)
        assert result.exit_code == 0, result.stderr
    report = server.http.get(f"/v1/experiments/{key}/report").json()
    assert {arm["name"]: (arm["observations"], arm["mean"]) for arm in report["arms"]} == {
        "a": (25_000, pytest.approx(1251 / 25_000)),
        "b": (1001, pytest.approx(80 / 1001)),
    }
    assert report["leaders"] == ["b"]


@pytest.mark.parametrize(
    ("fields", "row", "message"),
    [
        ({"model": BERNOULLI}, "a,5,6", "line 3: a total of 6 in 5 plays"),
        ({"model": BERNOULLI}, "a,5,0.2", "line 3: a total of 0.2 in 5 plays"),
        ({"model": BERNOULLI}, "z,5,1", "line 3: the experiment has no arm 'z'"),
        ({}, "a,5,1", "--totals is for the bernoulli family"),
    ],
)
def test_bad_totals_send_nothing(server, send, fields, row, message):
    trial = Trial(server.http, **fields)
    result = send(trial.key, ["b,10,1", row], "--totals", header="arm,plays,total")
    assert (result.exit_code, trial.total("observations")) == (1, 0)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("fields", "total", "message"),
    [
        ({"model": BERNOULLI}, {"arm": "a", "plays": 5, "total": 6}, "at most `plays`"),
        ({"model": BERNOULLI}, {"arm": "a", "plays": 10**12, "total": 6}, "100,000 plays"),
        ({"model": BERNOULLI}, {"arm": "z", "plays": 5, "total": 1}, "#/totals/1/arm"),
        ({}, {"arm": "a", "plays": 5, "total": 1}, "need model.family bernoulli"),
    ],
)
def test_the_server_refuses_bad_totals_whole(server, fields, total, message):
    trial, good = Trial(server.http, **fields), {"arm": "b", "plays": 2, "total": 1}
    answer = server.http.post(f"{trial.path}/history", json={"totals": [good, total]})
    assert (answer.status_code, trial.total("observations")) == (422, 0)
    assert message in answer.text


@pytest.mark.parametrize(
    ("key", "url", "message"),
    [
        ("a", "127.0.0.1:8000", "must look like http://"),
        ("a/b", None, "'a/b' must match"),
        ("a", "unused", "no answer from http://127.0.0.1"),
    ],
)
def test_a_bad_address_or_key_gets_one_line(server, tmp_path, key, url, message):
    url = f"http://127.0.0.1:{free_port()}" if url == "unused" else url or server.url
    result = CliRunner().invoke(app, ["import", key, str(tmp_path / "log.csv"), "--url", url])
    (line,) = result.stderr.splitlines()
    assert message in line


ROUTER = {"model": BERNOULLI, "metrics": {"cost": {"goal": "minimize", "from": "usd", "budget": 1}}}


@pytest.mark.parametrize(
    ("header", "rows", "options"),
    [
        ("topic,a:quality,a:usd,b:quality,b:usd", ["art,1,$0.5,0,$2", "law,0,,1,$3"], []),
        (
            "arm,state,topic,Cost",
            ["a,1,art,0.5", "b,0,art,2", "a,0,law,", "b,1,law,3"],
            ["--context-column", "topic"],
        ),
    ],
)
def test_history_carries_context_and_metrics(server, send, header, rows, options):
    trial = Trial(server.http, **ROUTER)
    result = send(trial.key, rows, *options, header=header)
    assert result.exit_code == 0, result.stderr
    exported = map(json.loads, server.http.get(f"{trial.path}/export?format=jsonl").iter_lines())
    assert [(row["arm"], row["value"], row["context"], row["cost"]) for row in exported] == [
        ("a", 1, {"topic": "art"}, 0.5),
        ("b", 0, {"topic": "art"}, 2),
        ("a", 0, {"topic": "law"}, None),
        ("b", 1, {"topic": "law"}, 3),
    ]


def test_a_metric_that_the_experiment_cannot_take_imports_nothing(server, send):
    trial = Trial(server.http, **ROUTER)
    result = send(trial.key, ["a,1,2", "a,1,-2"], header="arm,state,usd")
    assert "line 3: the metric 'usd' takes values from 0" in result.stderr
    observations = [{"arm": "a", "value": 1}, {"arm": "a", "value": 1, "metrics": {"eur": 1}}]
    answer = server.http.post(f"{trial.path}/history", json={"observations": observations})
    assert answer.json()["errors"][0]["pointer"] == "#/observations/1/metrics/eur"
    assert trial.total("observations") == 0
