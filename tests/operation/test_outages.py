import asyncio
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from service.experiments.commands.deciding import Decide, DecideBatch
from service.experiments.refusals import Cause, Refusal
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.requests import BatchRequest, DecisionRequest
from service.store import connecting, recounting
from service.store.store import Store
from tests.support.experiments import Trial, answer, definition, problem
from tests.support.postgres import Postgres
from tests.support.servers import Server, run_command, wait_until

pytestmark = pytest.mark.slow


def assert_unavailable(response):
    problem(response, 503)
    assert int(response.headers["Retry-After"]) >= 1


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_full_disk_refuses_writes_and_forgets_them(tmp_path):
    url = f"sqlite:///{tmp_path}/bandit.db"
    with Server(url) as server:
        experiment = Trial(server.http)
        experiment.batch(10)
        full = (tmp_path / "bandit.db-wal").stat().st_size
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (full, -1))
        assert_unavailable(experiment.post("decisions/batch", {"count": 500}))
        assert_unavailable(server.http.post("/v1/experiments", json=definition()))
        assert_unavailable(server.http.get("/readyz"))
        assert experiment.report()["round"] == 10
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
        answer(server.http.get("/readyz"))
        assert experiment.decide()["round"] == 11
        assert run_command("verify", BANDIT_DATABASE_URL=url).returncode == 0


@pytest.mark.usefixtures("postgres")
def test_a_lost_database_is_a_503_until_it_returns():
    with Postgres() as own, Server(own.new_database()) as server:
        experiment = Trial(server.http)
        experiment.decide()
        own.crash()
        assert_unavailable(experiment.post("decisions"))
        assert_unavailable(server.http.get(f"{experiment.path}/report"))
        assert_unavailable(server.http.get("/readyz"))
        answer(server.http.get("/healthz"))
        own.start()
        assert experiment.decide()["round"] == 2
        own.crash()
        own.start()
        assert experiment.decide()["round"] == 3  # A stale connection is not the caller's problem.


def test_a_queue_past_its_limit_refuses_at_once(postgres):
    with Server(postgres.new_database()) as server:
        stalled, other = Trial(server.http), Trial(server.http)
        body = {"observations": [{"arm": "a", "state": "bad"}] * 100_000}
        with psycopg.connect(server.database_url) as outsider, ThreadPoolExecutor(1) as pool:
            outsider.execute(
                "SELECT FROM experiments WHERE experiment_key = %s FOR UPDATE", [stalled.key]
            )
            waiting = pool.submit(stalled.post, "history", body)
            blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            wait_until(lambda: outsider.execute(blocked).fetchone()[0])
            problem(stalled.post("decisions"), 503, "overloaded")
            other.decide()
            assert_unavailable(waiting.result())
        assert stalled.decide()["round"] == 1


class Faulty(Decide):
    def apply(self, experiment, ledger):
        super().apply(experiment, ledger)
        raise ZeroDivisionError


def test_a_fault_in_one_command_spares_its_neighbours_and_leaves_no_trace(database_url):
    async def submit_together(database):
        store = Store(database)
        async with store.running():
            await store.create(Definition.model_validate(definition(key="k")), None)
            kinds = (Decide, Faulty, Decide)
            sent = [store.writer.submit("k", kind(DecisionRequest())) for kind in kinds]
            return await asyncio.gather(*sent, return_exceptions=True)

    with connecting.open_database(database_url) as database:
        connecting.migrate(database)
        first, fault, second = asyncio.run(submit_together(database))
        assert isinstance(fault, ZeroDivisionError)
        assert b'"round":1,' in first
        assert b'"round":2,' in second
        assert recounting.verify(database, "k") == []


def test_the_queues_together_are_bounded(tmp_path):
    async def flood(database):
        store = Store(database)
        async with store.running():
            batch, admitted = DecideBatch(BatchRequest(count=1000)), []
            with pytest.raises(Refusal) as refused:
                for key in range(1000):
                    admitted.append(store.writer.submit(str(key), batch))
            await asyncio.gather(*admitted, return_exceptions=True)
            return refused.value.cause, store.writer.depth

    with connecting.open_database(f"sqlite:///{tmp_path}/bandit.db") as database:
        connecting.migrate(database)
        assert asyncio.run(flood(database)) == (Cause.OVERLOADED, 0)
