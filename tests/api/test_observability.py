import asyncio
import json
import re
from importlib import metadata

import pytest
from prometheus_client.parser import text_string_to_metric_families
from structlog.testing import capture_logs
from typer.testing import CliRunner

from service.cli.main import app
from service.store import background
from tests.support.experiments import Trial, reward
from tests.support.servers import wait_until


def samples(server):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def test_metrics_count_what_happened_under_bounded_labels(server):
    before = samples(server)
    experiment = Trial(
        server.http, arms=["<script>", "=1+1"], reward_window={"seconds": 1, "state": "bad"}
    )
    first, second, _ = experiment.batch(3)
    experiment.tell(reward(first, "good"))
    wait_until(lambda: experiment.total("pending") == 0)
    experiment.tell(reward(second, "good"))
    server.http.get("/made-up-path")
    server.http.request("PURGE", "/healthz")
    after = samples(server)
    grown = {series: value - before.get(series, 0) for series, value in after.items()}
    names = ("decisions", "rewards", "late_rewards", "defaulted_rewards")
    assert [grown[f"bandit_{name}_total",] for name in names] == [3, 1, 1, 2]
    route = "/v1/experiments/{key}/rewards"
    assert grown["bandit_requests_total", route, "200", "POST"] == 2
    assert grown["bandit_request_duration_seconds_count", route, "POST"] == 2
    assert grown["bandit_requests_total", "/v1/experiments", "201", "POST"] == 1
    assert after["bandit_queue_depth",] == 0
    assert not re.search(f"script|made-up|PURGE|{experiment.key}", repr(after))


def test_each_request_is_one_json_line_under_its_id(server):
    given = server.http.get("/v1/experiments/a%0Ab", headers={"X-Request-Id": "trace-7"})
    made = server.http.get("/healthz", headers={"X-Request-Id": 'not "plain"'})
    assert given.headers["X-Request-Id"] == "trace-7"
    assert re.fullmatch("[0-9a-f]{20}", made.headers["X-Request-Id"])
    wait_until(lambda: made.headers["X-Request-Id"] in server.log())
    lines = [json.loads(line) for line in server.log().splitlines()]
    (line,) = (line for line in lines if line.get("request_id") == "trace-7")
    assert (line["path"], line["status"]) == ("/v1/experiments/a\nb", 404)


def test_the_version_is_shown(server):
    released = metadata.version("markov-bandit")
    assert server.http.get("/healthz").json() == {"status": "ok", "version": released}
    assert CliRunner().invoke(app, ["--version"]).output == f"markov-bandit {released}\n"


def test_a_background_task_that_ends_is_counted_and_started_again(monkeypatch):
    monkeypatch.setattr(background, "_PAUSE_SECONDS", 0)
    endings = [asyncio.CancelledError(), None, KeyError()]

    async def task():
        if ending := endings.pop():
            raise ending

    with capture_logs() as lines, pytest.raises(asyncio.CancelledError):
        asyncio.run(background.supervise("trial", task))
    assert [line["task"] for line in lines] == ["trial", "trial"]
    assert background.failures["trial"] == 2


def test_the_api_docs_load_from_this_server_alone(server):
    links = re.findall(r'(?:src|href)="([^"]+)"', server.http.get("/docs").text)
    assert len(links) >= 2
    assert all(link.startswith("/") and server.http.get(link).is_success for link in links)
