"""A database distributed by experiment. Set POSTGRES_BIN to binaries that have Citus."""

import asyncio
import re

import orjson
import psycopg
import pytest

from service.experiments.commands.closing import CloseWindows
from service.experiments.commands.deciding import Decide, DecideBatch
from service.experiments.commands.idempotency import Idempotent
from service.experiments.commands.rewarding import TakeRewards
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.requests import BatchRequest, DecisionRequest, RewardsRequest
from service.store import connecting, pruning, queries, recounting, tables
from service.store.loading import find
from service.store.rows import LAYOUTS
from service.store.store import Store
from tests.support.clusters import as_if_distributed, has_citus
from tests.support.experiments import Trial, answer, definition, problem, reward
from tests.support.postgres import run_sql
from tests.support.servers import Server, run_command, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(params=["without the extension", "three nodes"])
def distributed_url(request):
    if request.param == "three nodes":
        return request.getfixturevalue("citus").new_database()
    return as_if_distributed(request.getfixturevalue("postgres").new_database())


def test_an_experiment_lives_its_whole_life(distributed_url):
    window = {"seconds": 0.2, "state": "bad"}
    with Server(distributed_url) as server:
        windowed = Trial(server.http, reward_window=window, sticky_seconds=60)
        experiment = Trial(server.http, plays=2, description="it's 100%s; \\ é")
        windowed.decide(subject="v", context={"page": "cart"})
        answer(windowed.post("forget", {"subjects": ["v"]}))
        by_subject = {"unit": "subject", "reward_window": {"seconds": 60, "value": 0}}
        shop = Trial(server.http, model={"family": "amount"}, **by_subject)
        shop.decide(subject="v")
        for _ in range(2):
            receipt = answer(shop.post("events", {"events": [{"id": "1", "subject": "v"}]}))
        assert receipt == {"accepted": 0, "duplicates": 1, "ignored": 0}
        experiment.remember(a=["good", "bad"])
        decisions = experiment.batch(300)
        for half in (decisions[1::2], decisions[::2]):
            assert experiment.tell(*(reward(each, "good") for each in half)) == (150, 0, 0)
        once = answer(experiment.post("decisions", key="it's"), 201)
        assert answer(experiment.post("decisions", key="it's"), 201) == once
        assert experiment.change(status="paused")["description"] == "it's 100%s; \\ é"
        answer(experiment.post("prune", {"older_than_seconds": 0}))
        assert experiment.total("observations") == 302
        wait_until(lambda: windowed.report()["defaulted"] == 1)
        with connecting.open_database(distributed_url) as database:
            assert [recounting.verify(database, key) for key in queries.keys(database)] == [[]] * 3

        problem(server.http.post("/v1/experiments", json=definition(key=experiment.key)), 409)
        assert server.http.delete(experiment.path).is_success
        problem(experiment.post("decisions"), 404)
        assert Trial(server.http, key=experiment.key).decide()["round"] == 1


def test_a_look_up_in_a_new_log_reads_only_the_rows_wanted(postgres):
    """With no statistics for an experiment's id, the planner is drawn to quadratic joins."""
    url = as_if_distributed(postgres.new_database())
    # Whole rows that a statement handled, as the server counts them.
    handled = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"
    with connecting.open_database(url) as database:
        asyncio.run(decide_in_bulk(database, 1200))
        with database.writing() as bulk:
            id_ = find(bulk, "k").id
            before = bulk.scalar(handled)
            assert len(bulk.read(LAYOUTS["decisions"].by_key, [(id_, 5), (id_, 700)])) == 2
            assert bulk.scalar(handled) - before == 2


async def decide_in_bulk(database, count):
    store = Store(database)
    async with store.running():
        await store.create(Definition.model_validate(definition(key="k")), None)
        for _ in range(2):
            await store.writer.submit("k", DecideBatch(BatchRequest(count=count // 2)))


@pytest.mark.skipif(has_citus(), reason="this PostgreSQL has Citus")
def test_distribute_explains_a_database_without_citus(database_url):
    result = run_command("distribute", "--worker=127.0.0.1:1", BANDIT_DATABASE_URL=database_url)
    assert result.returncode == 1
    assert re.search("Only PostgreSQL|lacks the Citus extension", result.stderr)


def test_a_database_in_use_is_distributed_with_all_that_it_holds(citus):
    url = citus.new_plain_database()
    with Server(url) as server:
        experiments = [Trial(server.http) for _ in range(8)]
        for experiment in experiments:
            experiment.play(20, lambda arm: "good" if arm == "b" else "bad", at_once=10)
        pending = experiments[0].decide()
        reports = [experiment.report() for experiment in experiments]
        assert "Stop every replica" in citus.distribute(url).stderr
        server.stop()
        for _ in range(2):
            assert "Workers in the cluster: 2" in citus.distribute(url).stdout
        server.start()
        assert [experiment.report() for experiment in experiments] == reports
        assert experiments[0].tell(reward(pending, "good")) == (1, 0, 0)
        assert Trial(server.http).decide()["round"] == 1
    sharded = "SELECT table_name::text FROM citus_tables WHERE citus_table_type = 'distributed'"
    on_coordinator = set(tables.metadata.tables) - {name for (name,) in run_sql(url, sharded)}
    assert on_coordinator == {"access_keys", "shared_state"}
    assert run_command("verify", BANDIT_DATABASE_URL=url).returncode == 0


def test_the_plans_of_each_write_transaction_name_one_worker(citus, monkeypatch):
    url, keys = citus.new_database(), [f"key-{number}" for number in range(6)]
    transactions = {}
    execute = psycopg.Cursor.execute

    def record(cursor, query, params=None, **options):
        sql = psycopg.ClientCursor(cursor.connection).mogrify(query, params)
        if sql.startswith("BEGIN"):
            transactions[cursor.connection] = statements = []
            if "READ ONLY" not in sql:
                writes.append(statements)
        elif not sql.startswith("SHOW"):
            transactions.get(cursor.connection, []).extend(re.split(r"; (?=[A-Z]{6} )", sql))
        return execute(cursor, query, params, **options)

    async def traffic(store, key):
        window = {"reward_window": {"seconds": 60, "state": "bad"}, "sticky_seconds": 60}
        options = window if key == keys[0] else {}
        await store.create(Definition.model_validate(definition(key=key, **options)), None)
        request = DecisionRequest(subject="v")
        await store.writer.submit(key, Idempotent("once", Decide(request), request))
        batch = await store.writer.submit(key, DecideBatch(BatchRequest(count=20)))
        decisions = orjson.loads(batch)["items"]
        for half in (decisions[1::2], decisions[::2]):
            body = {"rewards": [reward(each, "good") for each in half]}
            await store.writer.submit(key, TakeRewards(RewardsRequest.model_validate(body)))
        await store.writer.submit(key, CloseWindows(100))
        await store.write(pruning.prune_piece, key, 0)

    async def run(database):
        store = Store(database)
        async with store.running():
            await asyncio.gather(*(traffic(store, key) for key in keys))

    writes = []
    with connecting.open_database(url) as database, monkeypatch.context() as patch:
        patch.setattr(psycopg.Cursor, "execute", record)
        asyncio.run(run(database))

    with psycopg.connect(url) as connection:

        def workers_of(sql):
            plan = "\n".join(line for (line,) in connection.execute(f"EXPLAIN {sql}".encode()))
            assert set(re.findall(r"Task Count: (\d+)", plan)) <= {"1"}, sql
            assert "pull to coordinator" not in plan, sql
            return set(re.findall(r"Node: host=\S+ port=(\d+)", plan))

        # An id is drawn as its row is inserted, so explaining that again would draw another.
        drawing = re.compile(r"INSERT INTO experiments \(.*RETURNING", re.DOTALL)
        touched = [
            set().union(*(workers_of(sql) for sql in statements if not drawing.match(sql)))
            for statements in writes
        ]
    assert len(touched) >= 7 * len(keys)
    assert {len(workers) for workers in touched} == {1}
    assert set().union(*touched) == {str(worker.port) for worker in citus.workers}


def test_a_dead_worker_stops_only_its_own_experiments(citus):
    with Server(citus.new_database()) as server:
        experiments = [Trial(server.http) for _ in range(8)]
        citus.workers[0].crash()
        try:
            statuses = [experiment.post("decisions").status_code for experiment in experiments]
            assert set(statuses) == {201, 503}
            assert experiments[statuses.index(201)].report()["round"] == 1
        finally:
            citus.workers[0].start()
        rounds = [experiment.decide()["round"] for experiment in experiments]
        assert rounds == [2 if status == 201 else 1 for status in statuses]
