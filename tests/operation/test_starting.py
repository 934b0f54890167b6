import sqlite3

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from service.store import connecting, revisions, tables
from service.store.errors import StoreError
from tests.support.experiments import Trial
from tests.support.servers import run_command

pytestmark = pytest.mark.slow

OWN_VERSION_TABLE = {"version_table": revisions.VERSION_TABLE}


def refusal(*arguments, **settings):
    result = run_command(*arguments, **settings)
    assert result.returncode == 1
    (message,) = result.stderr.splitlines()
    return message


def test_the_migrations_build_the_schema_that_the_code_uses(database_url):
    assert run_command("migrate", BANDIT_DATABASE_URL=database_url).returncode == 0
    with connecting.open_database(database_url) as database:
        connecting.migrate(database)
        with database.reading() as bulk:
            context = MigrationContext.configure(bulk.connection, opts=OWN_VERSION_TABLE)
            assert compare_metadata(context, tables.metadata) == []


def test_every_commit_is_synced(database_url):
    with connecting.open_database(database_url) as database:
        if database_url.startswith("sqlite"):
            query, expected = "PRAGMA synchronous", 2
        else:
            query, expected = "SHOW synchronous_commit", "on"
            name = database.writer.url.database
            with database.writing() as bulk:
                bulk.connection.exec_driver_sql(f"ALTER DATABASE {name} SET synchronous_commit=off")
            database.close()
        with database.writing() as bulk:
            assert bulk.connection.exec_driver_sql(query).scalar() == expected


def test_a_database_from_a_newer_release_is_refused(database_url):
    with connecting.open_database(database_url) as database:
        connecting.migrate(database)
        with database.writing() as bulk:
            bulk.connection.exec_driver_sql("UPDATE markov_bandit_version SET version_num = '99'")
    message = refusal("serve", "--port", 0, BANDIT_DATABASE_URL=database_url)
    assert "newer release" in message
    assert "Upgrade" in message


def test_a_second_server_on_one_sqlite_file_is_refused(server):
    assert "PostgreSQL" in refusal("serve", "--port", 0, BANDIT_DATABASE_URL=server.database_url)
    assert Trial(server.http).decide()["round"] == 1


def test_a_port_in_use_is_named(server, tmp_path):
    url = f"sqlite:///{tmp_path}/other.db"
    assert str(server.port) in refusal("serve", "--port", server.port, BANDIT_DATABASE_URL=url)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("nonsense", "cannot be read"),
        ("mysql://user:hunter2@127.0.0.1/bandit", "mysql is not supported"),
        ("sqlite://", "must name a file"),
        ("sqlite:///{folder}/missing/bandit.db", "does not exist"),
        ("sqlite:///{folder}/text.db", "not a database"),
        ("postgresql://user:hunter2@/bandit?host={folder}", "Cannot use the database"),
    ],
)
def test_an_unusable_database_url_is_explained_without_its_password(tmp_path, url, cause):
    (tmp_path / "text.db").write_text("a shopping list\n" * 100)
    message = refusal("migrate", BANDIT_DATABASE_URL=url.format(folder=tmp_path))
    assert cause in message
    assert "hunter2" not in message


def test_an_sqlite_that_is_too_old_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(StoreError, match=r"SQLite 3\.34\.1, and 3\.35 or later"):
        connecting.open_database(f"sqlite:///{tmp_path}/bandit.db").__enter__()
    assert not list(tmp_path.iterdir())
