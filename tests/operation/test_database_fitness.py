"""Which databases and URLs are taken, and how one is shared with another application."""

import gzip
from pathlib import Path

import pytest
from alembic.runtime.migration import MigrationContext
from sqlalchemy import create_engine, make_url, text

from service.store import connecting
from service.store.backends import postgres_pools
from service.store.backends.postgres_url import Address, read_url
from service.store.errors import StoreError
from tests.released.compare import RECORDED
from tests.support.postgres import run_sql
from tests.support.servers import free_port

pytestmark = pytest.mark.slow

OTHERS_VERSIONS = "CREATE TABLE alembic_version (version_num varchar(32) PRIMARY KEY)"


def migrate(url):
    with connecting.open_database(url) as database:
        connecting.migrate(database)
        connecting.check_ready(database)


def as_another_application(url, *statements):
    """Runs the statements, and returns the revisions that its Alembic then sees."""
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        for statement in statements:
            connection.execute(text(statement))
        heads = MigrationContext.configure(connection).get_current_heads()
    engine.dispose()
    return heads


@pytest.mark.parametrize("revision", ["3f2a9c", "0001"])
def test_another_applications_alembic_is_left_alone(database_url, revision):
    stamp = f"INSERT INTO alembic_version VALUES ('{revision}')"
    as_another_application(database_url, OTHERS_VERSIONS, stamp)
    migrate(database_url)
    migrate(database_url)
    assert as_another_application(database_url) == (revision,)


def test_a_database_of_the_first_release_gives_up_alembics_default_table(database_url):
    if database_url.startswith("sqlite"):
        file = Path(make_url(database_url).database)
        file.write_bytes(gzip.decompress((RECORDED / "0001/sqlite.db.gz").read_bytes()))
    else:
        dump = gzip.decompress((RECORDED / "0001/postgresql.sql.gz").read_bytes())
        run_sql(database_url, dump.decode())
    assert as_another_application(database_url) == ("0001",)
    as_another_application(database_url, "CREATE TABLE events (id integer)")
    with pytest.raises(StoreError, match=r"would create: events\."):
        migrate(database_url)
    assert as_another_application(database_url, "DROP TABLE events") == ("0001",)
    migrate(database_url)
    assert as_another_application(database_url, OTHERS_VERSIONS) == ()
    migrate(database_url)


def test_clashing_tables_are_named_and_nothing_is_created(database_url):
    theirs = [f"CREATE TABLE {name} (id integer)" for name in ("settings", "history")]
    as_another_application(database_url, *theirs)
    with pytest.raises(StoreError, match=r"history, settings\..*\?schema=bandit"):
        migrate(database_url)
    with connecting.open_database(database_url) as database, database.reading() as bulk:
        assert database.table_names(bulk) == {"settings", "history"}


def test_a_schema_of_its_own_avoids_a_clash(postgres):
    url = postgres.new_database()
    run_sql(url, "CREATE TABLE settings (id integer)")
    for _ in range(2):
        migrate(f"{url}?schema=Our%20%25%22bandit")
    owners = "SELECT schemaname FROM pg_tables WHERE tablename = 'settings' ORDER BY 1"
    assert set(run_sql(url, owners)) == {('Our %"bandit',), ("public",)}


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_another_encoding_than_utf8_is_refused(postgres, encoding):
    url = postgres.new_database(f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(StoreError, match=f"{encoding}, and names need UTF-8"):
        migrate(url)


def test_a_server_older_than_the_oldest_is_refused(postgres, monkeypatch):
    monkeypatch.setattr(postgres_pools, "OLDEST_VERSION", 99)
    with pytest.raises(StoreError, match=r"This is PostgreSQL \d+\. Upgrade it to 99 or later"):
        migrate(postgres.url())


@pytest.mark.parametrize(
    "form",
    [
        "postgres://bandit@{down},{up}/{name}",
        "postgresql://bandit:p%40ss,word@{down},{up}/{name}?target_session_attrs=any",
        "postgresql://bandit@/{name}?host={down}&host={up}",
        "postgresql://bandit@{up}/{name}?pgbouncer=true&connection_limit=1&schema=public",
        "postgresql+asyncpg://bandit@{up}/{name}?ssl=false&supa=base-pooler.x",
    ],
)
def test_the_urls_that_hosts_hand_out_connect(postgres, form):
    name = make_url(postgres.new_database()).database
    hosts = {"down": f"127.0.0.1:{free_port()}", "up": f"127.0.0.1:{postgres.port}"}
    url = form.format(name=name, **hosts)
    with connecting.open_database(url) as database, database.writing() as bulk:
        assert bulk.scalar("SELECT current_database()") == name


def test_hosts_keep_their_own_ports_and_tls_stays_required():
    query = Address.of(read_url("postgres://u:p@[::1]:7,b/db?ssl=true")).url.query
    assert (query["host"], query["port"]) == ("::1,b", "7,5432")
    assert (query["sslmode"], query["target_session_attrs"]) == ("require", "read-write")


def test_a_misspelt_parameter_is_named(postgres):
    with pytest.raises(StoreError, match="sslmod"):
        migrate(f"{postgres.url()}?sslmod=require")
