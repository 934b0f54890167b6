"""Behind PgBouncer in transaction mode, which gives each transaction any server connection."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from service.store import connecting, recounting
from tests.support.experiments import Trial, answer, reward
from tests.support.postgres import run_sql
from tests.support.proxies import pgbouncer
from tests.support.servers import Server

pytestmark = pytest.mark.slow

SETTINGS = "SELECT name, setting FROM pg_settings WHERE name <> 'application_name' ORDER BY name"


@pytest.fixture
def pooled_url(postgres, needs):
    needs("pgbouncer")
    with pgbouncer(postgres.port) as port:
        yield postgres.new_database().replace(f":{postgres.port}/", f":{port}/")


def settings_of_both_connections(url):
    with psycopg.connect(url) as one, psycopg.connect(url) as other:
        prepared = "SELECT name FROM pg_prepared_statements"
        return [each.execute(q).fetchall() for each in (one, other) for q in (SETTINGS, prepared)]


def test_the_service_works_and_leaves_nothing_on_the_shared_connections(pooled_url):
    before = settings_of_both_connections(pooled_url)
    with Server(pooled_url) as server, ThreadPoolExecutor(4) as pool:
        experiments = [Trial(server.http) for _ in range(4)]

        def drive(experiment):
            for _ in range(12):
                experiment.tell(reward(experiment.decide(), "good"))
                answer(server.http.get("/readyz"))
            experiment.batch(300)
            return experiment.report()["round"], experiment.total("observations")

        assert list(pool.map(drive, experiments)) == [(312, 12)] * 4
    assert settings_of_both_connections(pooled_url) == before
    run_sql(pooled_url, "CREATE TABLE of_another_application (id integer)")
    with connecting.open_database(f"{pooled_url}?pgbouncer=true&connection_limit=1") as database:
        assert recounting.verify(database, experiments[0].key) == []


@pytest.mark.parametrize(("query", "prepares"), [("", True), ("?pgbouncer=true", False)])
def test_a_direct_connection_keeps_its_prepared_statements(postgres, query, prepares):
    with connecting.open_database(postgres.new_database() + query) as database:
        for _ in range(8):
            with database.writing() as bulk:
                database.now(bulk)
                prepared = bulk.scalar("SELECT count(*) FROM pg_prepared_statements")
        assert bool(prepared) == prepares
