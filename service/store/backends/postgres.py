"""PostgreSQL: any number of replicas, kept apart by a lock on each experiment's row."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import ClassVar

from psycopg.errors import ReadOnlySqlTransaction
from psycopg.sql import Identifier
from sqlalchemy import URL, Connection, exc

from service.store import tables
from service.store.backends.bulk import Bulk, Statement
from service.store.backends.database import READERS, ROOM_BYTES, WRITERS, Database, Locks
from service.store.backends.postgres_bulk import PostgresBulk
from service.store.backends.postgres_pools import Pools
from service.store.backends.postgres_url import Address
from service.store.errors import StoreError

NOW = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
_SCHEMA_LOCK = 0x6D61726B6F76  # "markov"

_READER_SILENCE_SECONDS = 8.0
_JOB_SILENCE_SECONDS = 60.0

# Every query follows a primary key. A plan prepared while a table was small would not.
_PLANNING = (
    *(f"enable_{way} = off" for way in ("seqscan", "hashjoin", "mergejoin", "bitmapscan")),
    "enable_material = off",
    "jit = off",
)
_PLANNING_SINCE_14 = ("enable_memoize = off",)
_SYNC_COMMITS = """
    SELECT set_config('synchronous_commit', 'on', {local})
    WHERE current_setting('synchronous_commit') = 'off'
"""

_IS_READ_ONLY = (
    "SELECT pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean"
)
# Too many rows for the least memory allowed, so they spill to a file beside the tables.
_TRY_THE_DISK = f"""
    SET LOCAL work_mem = '64kB'; SET LOCAL temp_tablespaces = '';
    SELECT count(*) FROM generate_series(1, {ROOM_BYTES // 14})
"""


def _lock_statement(skip: str) -> Statement:
    # FOR UPDATE would also block inserts of child rows. The clock is read once the lock is held.
    return Statement(
        f"""
        SELECT known.experiment_key, held.id, held.version, {NOW}
        FROM {{given}} JOIN experiments AS known ON known.experiment_key = column1
        LEFT JOIN LATERAL (
            SELECT id, version FROM experiments WHERE experiment_key = column1
            FOR NO KEY UPDATE {skip}
        ) AS held ON true
        """,
        (tables.experiments.c.key,),
    )


_LOCK = {True: _lock_statement(""), False: _lock_statement("SKIP LOCKED")}


_BEGIN = {
    True: "BEGIN ISOLATION LEVEL READ COMMITTED",
    False: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
}


@cache
def _set_up(
    first: tuple[str, ...], version: int, schema: str | None, *, writing: bool, local: bool
) -> str:
    """Our settings, for the session or, if `local`, for the transaction."""
    settings = [*first, *_PLANNING, "lock_timeout = '2s'"]
    if version >= 14_00_00:
        settings += _PLANNING_SINCE_14
    if schema is not None:
        settings.append(f"search_path = {Identifier(schema).as_string()}".replace("%", "%%"))
    if writing:
        settings.append("idle_in_transaction_session_timeout = '60s'")
    sql = "".join(f"SET {'LOCAL' if local else 'SESSION'} {setting}; " for setting in settings)
    return sql + _SYNC_COMMITS.format(local=local) if writing else sql


class Postgres(Database):
    concurrent_writers = True
    _bulk: ClassVar[type[PostgresBulk]] = PostgresBulk
    _settings: ClassVar[tuple[str, ...]] = ("plan_cache_mode = force_generic_plan",)
    _sets_up_each_transaction: ClassVar[bool] = False

    def __init__(self, url: URL) -> None:
        self._address = Address.of(url)
        self._pools = Pools(self._address, READERS, WRITERS)
        self.reader, self.writer = self._pools.reader, self._pools.writer

    @contextmanager
    def writing(self) -> Iterator[Bulk]:
        try:
            with super().writing() as bulk:
                yield bulk
        except exc.DBAPIError as error:
            if isinstance(error.orig, ReadOnlySqlTransaction):
                self.close()  # The server was demoted. New connections look for its successor.
                error.connection_invalidated = True
            raise

    def begin(self, connection: Connection, *, writing: bool) -> Bulk:
        bulk = self._bulk(connection)
        driver = bulk.driver
        # A pooler would hand a session's settings to other applications.
        local = driver.is_pooled or self._sets_up_each_transaction
        version, schema = driver.pgconn.server_version, self._address.schema
        set_up = _set_up(self._settings, version, schema, writing=writing, local=local)
        bulk.hurry()
        if not (local or driver.is_set_up):
            bulk.execute(set_up)
            driver.is_set_up = True
        bulk.execute(f"{_BEGIN[writing]}; {set_up}" if local else _BEGIN[writing])
        driver.patience = _JOB_SILENCE_SECONDS if writing else _READER_SILENCE_SECONDS
        return bulk

    def cut_silent_connections(self, most_seconds: float) -> None:
        self._pools.cut_silent(most_seconds)

    def claim(self) -> None:
        """Replicas share the database."""

    def announce(self, server_url: str) -> None:
        """No claim ever fails."""

    def now(self, bulk: Bulk) -> int:
        return int(bulk.scalar(f"SELECT {NOW}"))

    def lock(self, bulk: Bulk, keys: Sequence[str], *, wait: bool) -> Locks:
        rows = bulk.read(_LOCK[wait], [(key,) for key in keys])
        held = {key: (id_, version) for key, id_, version, _ in rows if id_ is not None}
        # After waiting, a row that could not be locked is one that was deleted meanwhile.
        busy = set() if wait else {row[0] for row in rows} - held.keys()
        return Locks(held, busy, max((row[3] for row in rows), default=0))

    def lock_schema(self, bulk: Bulk) -> None:
        bulk.execute("SET LOCAL lock_timeout = 0")
        bulk.execute(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")

    def table_names(self, bulk: Bulk) -> set[str]:
        query = """
            SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE nspname = current_schema()
        """
        return set(bulk.connection.exec_driver_sql(query).scalars())

    def prepare(self, bulk: Bulk) -> None:
        if (encoding := bulk.scalar("SHOW server_encoding")) != "UTF8":
            raise StoreError(
                f"The database's encoding is {encoding}, and names need UTF-8. Make another with "
                "`CREATE DATABASE bandit ENCODING 'UTF8' TEMPLATE template0`."
            )
        if self._address.schema and bulk.scalar("SELECT current_schema()") is None:
            schema = Identifier(self._address.schema).as_string()
            bulk.execute(f"CREATE SCHEMA {schema}".replace("%", "%%"))

    def check_writable(self) -> None:
        with self.reading() as bulk:
            if bulk.scalar(_IS_READ_ONLY):
                raise StoreError("The database is read-only: a standby, or a demoted primary.")
            bulk.execute(_TRY_THE_DISK)
