"""Requests as they are on the wire: upgrades, cut-off bodies, and headers that never end."""

import json
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest

from tests.support.experiments import Trial
from tests.support.servers import wait_until

BODY = b'{"exclude": ["a", "b"]}'
SIZED = b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
JAVA = """
import java.net.URI;
import java.net.http.*;

class Decide {
    public static void main(String[] given) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(given[0]))
            .header("Content-Type", "application/json")
            .POST(HttpRequest.BodyPublishers.ofString(given[1])).build();
        var text = HttpResponse.BodyHandlers.ofString();
        System.out.print(HttpClient.newHttpClient().send(request, text).body());
    }
}
"""


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def start_of_decision(experiment):
    line = f"POST {experiment.path}/decisions HTTP/1.1\r\nContent-Type: application/json\r\n"
    return line.encode()


def read_answer(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


@pytest.mark.parametrize("rest", [SIZED, CHUNKED])
@pytest.mark.parametrize("piece", [1, 1000])
def test_a_request_that_offers_an_upgrade_keeps_its_body(server, rest, piece):
    request = start_of_decision(Trial(server.http)) + UPGRADE + rest
    with connect(server) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for round_ in (1, 2):
            for start in range(0, len(request), piece):
                connection.sendall(request[start : start + piece])
            status, decision = read_answer(connection)
            assert (status, decision["arms"], decision["round"]) == (201, ["c"], round_)


@pytest.mark.parametrize("program", ["curl", pytest.param("java", marks=pytest.mark.slow)])
def test_clients_that_offer_http2_by_default_are_understood(server, program, tmp_path):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    url = f"{server.url}{Trial(server.http).path}/decisions"
    (tmp_path / "Decide.java").write_text(JAVA)
    arguments = {
        "curl": ["-s", "--noproxy", "*", "--http2", url, "--json", BODY],
        "java": ["Decide.java", url, BODY],
    }
    output = subprocess.check_output([program, *arguments[program]], cwd=tmp_path)
    assert json.loads(output)["arms"] == ["c"]


@pytest.mark.parametrize("upgrade", [b"", UPGRADE])
@pytest.mark.parametrize("rest", [b"Content-Length: 9\r\n\r\n{}", CHUNKED[:-5]])
def test_a_body_that_is_cut_off_is_never_acted_on(server, upgrade, rest):
    experiment = Trial(server.http)
    with connect(server) as connection:
        connection.sendall(start_of_decision(experiment) + upgrade + rest)
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(100) == b""
    wait_until(lambda: f"{experiment.path}/decisions" in server.log())
    assert experiment.report()["round"] == 0


@pytest.mark.parametrize(
    "request_",
    [
        b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 1_000_000,
        b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 66_000 + b"\r\n\r\n",
        b"GET /healthz HTTP/1.1\r\n" + b"X: x\r\n" * 20_000,
        b"GET /" + b"x" * 1_000_000,
    ],
    ids=["endless", "whole", "many", "url"],
)
def test_headers_past_the_limit_get_a_431_without_being_waited_for(server, request_):
    with connect(server) as connection:
        connection.sendall(request_)
        assert read_answer(connection)[0] == 431


def test_headers_within_the_limit_pass_beside_a_large_body(server):
    headers = {"X-Padding": "x" * 60_000, "Content-Type": "application/json"}
    path = f"{Trial(server.http).path}/decisions"
    assert server.http.post(path, content=BODY.ljust(1 << 20), headers=headers).status_code == 201


@pytest.mark.parametrize("request_", [b"not http\r\n\r\n", b"CONNECT localhost:1 HTTP/1.1\r\n\r\n"])
def test_what_is_no_request_of_ours_gets_a_400(server, request_):
    with connect(server) as connection:
        connection.sendall(request_)
        assert read_answer(connection)[0] == 400


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs over a thousand open files")
def test_connections_that_never_finish_their_headers_are_closed(server):
    import resource

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        silent, used, *slow = (stack.enter_context(connect(server)) for _ in range(1100))
        used.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        assert read_answer(used)[0] == 200
        for connection in (used, *slow):
            connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: loc")
        assert server.http.get("/healthz").is_success
        assert {read_answer(connection)[0] for connection in (used, *slow)} == {408}
        assert silent.recv(1) == used.recv(1) == b""
