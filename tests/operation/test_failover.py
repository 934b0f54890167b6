"""A real primary and standby, and a database that stalls."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clusters import Pair
from tests.support.experiments import BERNOULLI, Trial, answer, problem, reward
from tests.support.postgres import Postgres, run_sql
from tests.support.proxies import haproxy, switch_to_standby
from tests.support.servers import Server, run_command, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("postgres")]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")


def decide_in_the_end(experiment):
    key = f"after-{experiment.key}"
    wait_until(lambda: experiment.post("decisions", key=key).status_code != 503)
    return answer(experiment.post("decisions", key=key), 201)


def test_a_read_only_database_is_not_ready_and_can_still_be_read():
    with Postgres() as own, Server(own.new_database()) as server:
        experiment = Trial(server.http)
        experiment.decide()
        own.set("default_transaction_read_only", "on")
        assert "read-only" in problem(server.http.get("/readyz"), 503)["detail"]
        problem(experiment.post("decisions"), 503)
        assert experiment.report()["round"] == 1
        own.set("default_transaction_read_only", "off")
        answer(server.http.get("/readyz"))
        assert experiment.decide()["round"] == 2

        # PostgreSQL's own limit on files stands in for a disk with no room for another.
        own.set("temp_file_limit", "0")
        wait_until(lambda: server.http.get("/readyz").status_code == 503)


@pytest.mark.parametrize("finder", ["listed hosts", "haproxy"])
def test_writes_and_reads_leave_a_demoted_primary_that_stays_up(finder, needs):
    needs("haproxy")
    with Pair(synchronous=False) as pair, haproxy(pair.primary.port, pair.standby.port) as ports:
        url = pair.new_database()
        name = url.rpartition("/")[2]
        if finder == "haproxy":
            url = f"postgresql://bandit@127.0.0.1:{ports[0]}/{name}"
        with Server(url) as server:
            experiment = Trial(server.http)
            experiment.batch(5)
            pair.primary.set("default_transaction_read_only", "on")
            pair.catch_up()
            pair.promote()
            switch_to_standby(ports[1])
            assert experiment.decide()["round"] == 6
            assert experiment.report()["round"] == 6
            answer(server.http.get("/readyz"))
            assert run_sql(pair.primary.url(name), "SELECT round FROM experiments") == [(6,)]


@on_linux
def test_writes_leave_a_primary_that_hangs():
    with Pair(synchronous=False) as pair, Server(pair.new_database()) as server:
        experiment = Trial(server.http)
        experiment.batch(5)
        pair.catch_up()
        with pair.primary.frozen():
            pair.promote()
            assert decide_in_the_end(experiment)["round"] == 6
            wait_until(lambda: server.http.get("/readyz").is_success)


@pytest.mark.parametrize("first_write", ["prune", "create"])
def test_no_cache_outlives_a_failover_to_a_standby_that_lags(first_write):
    """The lost write and the first new one each take the experiment to its next version."""
    with Pair(synchronous=False) as pair, Server(pair.new_database()) as server:
        experiment = Trial(server.http, model=BERNOULLI)
        experiment.play(20, lambda arm: 0, at_once=10)
        pair.catch_up()
        pair.standby.stop()
        experiment.remember(a=[1] * 50)
        lost = Trial(server.http, arms=["old", "older"])
        lost.post("rewards", {"rewards": [{"decision_id": "none", "arm": "old", "value": 1}]})
        pair.primary.crash()
        pair.standby.start()
        pair.promote()

        if first_write == "prune":
            prune = {"older_than_seconds": 0}
            wait_until(lambda: experiment.post("prune", prune).is_success)
        else:
            again = lost.definition | {"arms": ["new", "newer"]}
            # The standby's sequence is ahead by a margin. Without that, the id would come again.
            name = server.database_url.rpartition("/")[2]
            run_sql(pair.primary.url(name), "SELECT setval('experiments_id_seq', 1)")
            wait_until(lambda: server.http.post("/v1/experiments", json=again).is_success)
            assert lost.decide()["arms"] == ["new"]
        experiment.tell(reward(experiment.decide(exclude=["b", "c"]), 0))
        assert experiment.total("observations") == 21
        verified = run_command("verify", BANDIT_DATABASE_URL=server.database_url)
        assert verified.returncode == 0, verified.stdout


@on_linux
def test_sigterm_finishes_while_the_database_is_stalled():
    with Postgres() as own, Server(own.new_database()) as server, ThreadPoolExecutor(2) as pool:
        experiment = Trial(server.http)
        experiment.decide()
        with own.frozen():
            in_hand = [
                pool.submit(experiment.post, "decisions"),
                pool.submit(server.http.get, f"{experiment.path}/report"),
            ]
            problem(in_hand[0].result(), 503)
            server.process.terminate()
            problem(in_hand[1].result(), 503)
            assert server.process.wait(30) == 0
