from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import copy

import psycopg
import pytest

from tests.support.experiments import BERNOULLI, Trial, answer, problem, reward
from tests.support.servers import Server, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def replicas(postgres):
    """Two servers that start, and so migrate, at the same moment."""
    url = postgres.new_database()
    with ExitStack() as stack:
        servers = [stack.push(Server(url).launch()) for _ in range(2)]
        yield [server.ready() for server in servers]


def on_both(replicas, **fields):
    one = Trial(replicas[0].http, **fields)
    other = copy(one)
    other.http = replicas[1].http
    return one, other


def test_two_replicas_take_two_hundred_rewards_at_once(replicas):
    both = on_both(replicas)
    with ThreadPoolExecutor(16) as pool:
        decisions = list(pool.map(lambda n: both[n % 2].decide(), range(200)))
        sends = [(each, reward(decision, "good")) for decision in decisions for each in both]
        receipts = list(pool.map(lambda send: send[0].tell(send[1]), sends))
    assert sorted(decision["round"] for decision in decisions) == list(range(1, 201))
    assert sorted(receipts) == [(0, 1, 0)] * 200 + [(1, 0, 0)] * 200
    assert both[0].total("observations") == 200


def test_replicas_continue_one_random_stream_and_seeds_differ(replicas):
    def choices(seed, replica_count):
        both = on_both(replicas, model=BERNOULLI, policy={"name": "thompson", "seed": seed})
        both[0].remember(a=[0, 1], b=[0, 1], c=[0, 1])
        return [both[n % replica_count].decide()["arms"] for n in range(40)]

    alone = choices(0, 1)
    assert choices(0, 2) == alone
    assert alone[::2] != alone[1::2]
    assert choices(1, 2) != alone


def test_what_one_replica_does_the_other_sees(replicas):
    one, other = on_both(replicas, sticky_seconds=3600)
    first = answer(one.post("decisions", {"subject": "v"}, "k"), 201)
    assert answer(other.post("decisions", {"subject": "v"}, "k"), 201) == first
    assert other.decide(subject="v")["arms"] == first["arms"]
    answer(one.post("arms", {"names": ["d"]}))
    assert other.decide(exclude=list("abc"))["arms"] == ["d"]
    answer(one.post("prune", {"older_than_seconds": 0}))
    assert other.tell(reward(first, "good")) == (0, 0, 1)
    one.change(status="paused")
    problem(other.post("decisions"), 409, "paused")
    one.http.delete(one.path)
    Trial(one.http, key=one.key, arms=["x", "y"])
    assert other.decide()["arms"] == ["x"]


def test_each_window_closes_once_although_both_replicas_sweep(replicas):
    one, other = on_both(replicas, plays=2, reward_window={"seconds": 0.3, "state": "bad"})
    for each in (one, other) * 3:
        each.batch(1000)
    wait_until(lambda: one.total("pending") == 0)
    assert one.total("observations") == other.report()["defaulted"] == 12_000


def test_a_locked_experiment_holds_up_no_other(replicas):
    locked, free = Trial(replicas[0].http), Trial(replicas[0].http)
    with psycopg.connect(replicas[0].database_url) as outsider, ThreadPoolExecutor(1) as pool:
        outsider.execute(
            "SELECT FROM experiments WHERE experiment_key = %s FOR UPDATE", [locked.key]
        )
        stuck = pool.submit(locked.post, "decisions")
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        wait_until(lambda: outsider.execute(waiting).fetchone()[0])
        free.decide()
        assert not stuck.done()
        assert locked.report()["round"] == 0
        problem(stuck.result(), 503, "database-unavailable")
    assert locked.decide()["round"] == 1
