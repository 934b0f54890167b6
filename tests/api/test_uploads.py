import select
import socket
from contextlib import ExitStack

import pytest

from tests.support.experiments import BERNOULLI, Trial, answer, pointers, problem, reward
from tests.support.servers import Server, wait_until

pytestmark = pytest.mark.slow

JSON = {"Content-Type": "application/json"}
LIMIT = 4 << 20


def test_stalled_uploads_are_timed_out_and_free_their_room(tmp_path):
    with Server(f"sqlite:///{tmp_path}/bandit.db") as server, ExitStack() as stack:
        path = f"{Trial(server.http).path}/decisions"

        def large():
            return server.http.post(path, content=b"{}".ljust(200_000), headers=JSON).status_code

        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {LIMIT}\r\n\r\n"
        stalled = []

        def full():
            # A probe takes room too, and may get an upload refused that is still arriving.
            for refused in select.select(stalled, [], [], 0)[0]:
                assert refused.recv(12) == b"HTTP/1.1 503"
                stalled.remove(refused)
            while len(stalled) < 8:
                connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
                stalled.append(stack.enter_context(connection))
                connection.sendall(head.encode() + b" " * (LIMIT - 100))
            return large() == 503

        wait_until(full, seconds=15)
        answer(server.http.post(path), 201)
        for connection in stalled:
            assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")
        assert large() == 201


def test_every_fault_of_a_full_reward_request_is_named(server):
    bad = reward({"id": "x", "arms": ["a"]}, "good") | {"skipped": "no"}
    found = pointers(Trial(server.http).send(*[bad] * 10_000))
    assert found == [f"#/rewards/{index}/skipped" for index in range(10_000)]


def test_a_body_with_very_many_faults_is_told_its_first(server):
    observations = [{"arm": "a", "state": "good"}] + [{"arm": "a", "stat": "good"}] * 60_000
    refused = Trial(server.http).post("history", {"observations": observations})
    assert pointers(refused) == ["#/observations/1/stat"]


def test_brackets_within_text_do_not_count_as_nesting(server):
    arms = [f'{number}\\"{"[{" * 90}' for number in range(2000)]
    experiment = Trial(server.http, arms=arms, model=BERNOULLI)
    refused = experiment.post("decisions", {"exclude": [[]] * 250_000})
    assert "at most 250,000 objects and lists" in problem(refused, 422)["detail"]


@pytest.mark.parametrize("content_type", ["application/json; charset=utf-8", "Application/X+JSON"])
def test_other_spellings_of_json_are_taken(server, content_type):
    path, headers = f"{Trial(server.http).path}/decisions", {"Content-Type": content_type}
    answer(server.http.post(path, content="\ufeff{}".encode(), headers=headers), 201)
