"""Turning a PostgreSQL database, empty or in use, into one that Citus shards by experiment."""

import time
from collections.abc import Sequence

from sqlalchemy import insert, select

from service.store.backends.bulk import Bulk
from service.store.backends.citus import directory, shard_tables
from service.store.backends.database import Database
from service.store.backends.postgres import Postgres
from service.store.connecting import migrate
from service.store.errors import StoreError
from service.store.tables import experiments

Node = tuple[str, int]

_LINGERING_SECONDS = 2  # For which a connection that was just closed may still be listed.
_REPLICAS_CONNECTED = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = current_setting('application_name')
        AND pid <> pg_backend_pid()
"""
_WORKERS = "SELECT count(*) FROM citus_get_active_worker_nodes()"


def distribute(
    database: Database, workers: Sequence[Node], coordinator: Node | None, shards: int
) -> int:
    """Says how many workers there are. Run again, it only adds those that are new."""
    if not isinstance(database, Postgres):
        raise StoreError("Only PostgreSQL can be distributed. Point BANDIT_DATABASE_URL at Citus.")
    with database.writing() as bulk:
        _install_citus(bulk)
        if directory.name not in database.table_names(bulk):
            _check_alone(bulk)
    count = _add_nodes(database, workers, coordinator)
    migrate(database)
    with database.writing() as bulk:
        database.lock_schema(bulk)
        if directory.name not in database.table_names(bulk):
            bulk.execute(f"SET LOCAL citus.shard_count = {shards:d}")
            add_directory(bulk)
            shard_tables(bulk)
    return count


def add_directory(bulk: Bulk) -> None:
    """Moves the uniqueness of keys to the directory, whose presence marks a sharded database."""
    bulk.execute("ALTER TABLE experiments DROP CONSTRAINT experiments_key_key")
    directory.create(bulk.connection)
    live = select(experiments.c.key, experiments.c.id).where(experiments.c.key.is_not(None))
    bulk.connection.execute(insert(directory).from_select(["key", "id"], live))


def _install_citus(bulk: Bulk) -> None:
    if not bulk.scalar("SELECT count(*) FROM pg_available_extensions WHERE name = 'citus'"):
        raise StoreError(
            "This PostgreSQL lacks the Citus extension. Point BANDIT_DATABASE_URL at the "
            "coordinator of a Citus cluster, such as that of docker-compose.citus.yml."
        )
    bulk.execute("CREATE EXTENSION IF NOT EXISTS citus")


def _check_alone(bulk: Bulk) -> None:
    give_up = time.monotonic() + _LINGERING_SECONDS
    while bulk.scalar(_REPLICAS_CONNECTED):
        if time.monotonic() > give_up:
            raise StoreError(
                "A markov-bandit server is using this database. Stop every replica, distribute, "
                "and start them again."
            )
        bulk.execute("SELECT pg_sleep(0.1), pg_stat_clear_snapshot()")


def _add_nodes(database: Database, workers: Sequence[Node], coordinator: Node | None) -> int:
    # Each commits by itself: Citus adds a node only outside a transaction that has used one.
    with database.writer.connect() as connection:
        run = connection.exec_driver_sql
        if coordinator is not None:
            run("SELECT citus_set_coordinator_host(%s, %s::int)", coordinator)
        for worker in workers:
            run("SELECT citus_add_node(%s, %s::int)", worker)
        count = int(run(_WORKERS).scalar_one())
    if not count:
        raise StoreError("The cluster has no worker yet. Name each with --worker HOST:PORT.")
    return count
