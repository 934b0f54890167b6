import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from service.lab.errors import BadInput
from service.lab.remote import Remote, experiment_path
from tests.support.servers import free_port

HANG_UP = (None, {}, None)
BUSY = (503, {"Retry-After": "0"}, {"status": 503, "detail": "the database is away"})


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen.append(self.headers)
        status, headers, body = self.server.script.pop(0)
        if status is None:
            return
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def stage():
    """A server that gives the answers in `script`, and keeps each request's headers in `seen`."""
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.script, server.seen = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_retries_share_one_idempotency_key_and_the_next_call_has_another(stage):
    stage.script = [BUSY, HANG_UP, (201, {}, {"round": 1}), (201, {}, {"round": 2})]
    with Remote(stage.url, "secret") as server:
        assert [server.call("POST", "/", {}, once=True)["round"] for _ in range(2)] == [1, 2]
    keys = [headers["Idempotency-Key"] for headers in stage.seen]
    assert keys[0] == keys[1] == keys[2] != keys[3]
    assert {headers["Authorization"] for headers in stage.seen} == {"Bearer secret"}


def test_it_gives_up_when_asked_to_wait_longer_than_its_patience(stage):
    stage.script = [(503, {"Retry-After": "30"}, BUSY[2])]
    with Remote(stage.url, patience=5) as server, pytest.raises(BadInput, match="503: the data"):
        server.call("POST", "/", {})


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (401, {"status": 401, "detail": "No key."}, "401: No key; give an admin key with --key"),
        (
            422,
            {"status": 422, "detail": "Bad.", "errors": [{"pointer": "#/a", "detail": "too big"}]},
            "422: Bad; #/a: too big",
        ),
        (200, b"<html>", "not as a markov-bandit server does"),
        (404, ["something else"], "404 Not Found, and not as a markov-bandit server does"),
    ],
)
def test_a_refusal_is_explained_and_not_retried(stage, status, body, message):
    stage.script = [(status, {}, body)]
    with Remote(stage.url) as server, pytest.raises(BadInput, match=message):
        server.call("POST", "/", {})
    assert len(stage.seen) == 1


def test_an_address_where_nothing_listens_is_named():
    url = f"http://127.0.0.1:{free_port()}"
    with Remote(url) as server, pytest.raises(BadInput, match=f"no answer from {url}"):
        server.call("GET", "/")


@pytest.mark.parametrize(
    ("url", "key", "message"),
    [
        ("127.0.0.1:8000", None, "must start with http"),
        ("http://127.0.0.1:port", None, "is not an address"),
        ("http://127.0.0.1", "ключ", "printable ASCII"),
    ],
)
def test_bad_options_are_refused_before_any_request(url, key, message):
    with pytest.raises(BadInput, match=message):
        Remote(url, key)


def test_an_experiment_key_stays_one_step_of_the_path():
    assert experiment_path("a/b?c") == "/v1/experiments/a%2Fb%3Fc"
