"""PostgreSQL: any number of replicas, kept apart by a lock on each experiment's row."""

from collections.abc import Sequence
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, event

from service.store import tables
from service.store.backends.bulk import Bulk, PostgresBulk, Statement
from service.store.backends.database import READERS, Database, Locks

WRITERS = 12

_NOW = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
_SCHEMA_LOCK = 0x6D61726B6F76  # "markov"

# Notice a dead peer in seconds. The URL's own parameters take precedence.
_CONNECTION = {
    "application_name": "markov-bandit",
    "client_encoding": "utf8",
    "connect_timeout": "2",
    "keepalives_idle": "5",
    "keepalives_interval": "1",
    "tcp_user_timeout": "10000",
}

# Every query follows a primary key. A plan prepared while a table was small would not.
_PLANNING = """
    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET enable_bitmapscan = off; SET enable_material = off; SET enable_memoize = off;
    SET jit = off; SET plan_cache_mode = force_generic_plan;
"""
_WRITING = """
    SET lock_timeout = '2s';
    SET idle_in_transaction_session_timeout = '60s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
"""


def _lock_statement(skip: str) -> Statement:
    # FOR UPDATE would also block inserts of child rows. The clock is read once the lock is held.
    return Statement(
        f"""
        SELECT known.key, held.id, held.version, {_NOW}
        FROM {{given}} JOIN experiments AS known ON known.key = column1
        LEFT JOIN LATERAL (
            SELECT id, version FROM experiments WHERE key = column1 FOR NO KEY UPDATE {skip}
        ) AS held ON true
        """,
        (tables.experiments.c.key,),
    )


_LOCK = {True: _lock_statement(""), False: _lock_statement("SKIP LOCKED")}


class Postgres(Database):
    concurrent_writers = True

    def __init__(self, url: URL) -> None:
        url = url.set(drivername="postgresql+psycopg", query=_CONNECTION | dict(url.query))
        self.writer = _engine(url, WRITERS, _PLANNING + _WRITING, isolation_level="READ COMMITTED")
        self.reader = _engine(
            url,
            READERS,
            _PLANNING + "SET lock_timeout = '2s'; SET default_transaction_read_only = on",
            isolation_level="REPEATABLE READ",
            pool_pre_ping=True,
        )

    def begin(self, connection: Connection, *, writing: bool) -> Bulk:
        return PostgresBulk(connection)

    def claim(self) -> None:
        """Replicas share the database."""

    def announce(self, server_url: str) -> None:
        """No claim ever fails."""

    def now(self, bulk: Bulk) -> int:
        return int(bulk.connection.exec_driver_sql(f"SELECT {_NOW}").scalar_one())

    def lock(self, bulk: Bulk, keys: Sequence[str], *, wait: bool) -> Locks:
        rows = bulk.read(_LOCK[wait], [(key,) for key in keys])
        held = {key: (id_, version) for key, id_, version, _ in rows if id_ is not None}
        # After waiting, a row that could not be locked is one that was deleted meanwhile.
        busy = set() if wait else {row[0] for row in rows} - held.keys()
        return Locks(held, busy, max((row[3] for row in rows), default=0))

    def lock_schema(self, bulk: Bulk) -> None:
        bulk.connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
        bulk.connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")


def _engine(url: URL, connections: int, setup: str, **options: Any) -> Engine:
    engine = create_engine(
        url,
        pool_size=connections,
        max_overflow=0,
        pool_timeout=2,
        pool_use_lifo=True,
        hide_parameters=True,
        **options,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: psycopg.Connection[Any], _: Any) -> None:
        connection.execute(setup.encode())
        connection.commit()

    return engine
