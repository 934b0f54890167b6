"""SQLite: one writing connection in one process, and every commit synced."""

import sqlite3
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from types import NoneType
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine, event

from service.store import tables
from service.store.backends.bulk import Bulk, SqliteBulk, Statement
from service.store.backends.database import READERS, ROOM_BYTES, SOLO_LANES, Database, Locks
from service.store.errors import DatabaseInUse, StoreError

OLDEST_VERSION = (3, 35)  # For RETURNING and DROP COLUMN.

_VERSIONS = Statement(
    """SELECT experiment_key, id, version FROM {given} CROSS JOIN experiments
    WHERE experiment_key = column1""",
    (tables.experiments.c.key,),
)

# The driver stores these the same way unasked, after a search that doubles the cost of a log row.
sqlite3.register_adapter(NoneType, {None: None}.get)
sqlite3.register_adapter(bool, int)


class Sqlite(Database):
    concurrent_writers = False

    def __init__(self, url: URL) -> None:
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            raise StoreError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and 3.35 or later is needed. "
                "Use a Python with a newer one, the Docker image, or PostgreSQL."
            )
        if not url.database or url.database == ":memory:":
            raise StoreError("BANDIT_DATABASE_URL must name a file, as in sqlite:///bandit.db")
        self._path = path = Path(url.database).resolve()
        if not path.parent.is_dir():
            raise StoreError(f"The folder {path.parent} for the database does not exist.")
        self._owner = FileLock(f"{path}.lock", timeout=0, thread_local=False)
        self._address = Path(f"{path}.server")
        # Without fullfsync, a sync on macOS leaves the data in the drive's own cache.
        self.writer = _engine(url, 1, "journal_mode = WAL", "synchronous = FULL", "fullfsync = ON")
        self.reader = _engine(url, READERS + SOLO_LANES, "query_only = ON")

    def begin(self, connection: Connection, *, writing: bool) -> Bulk:
        bulk = SqliteBulk(connection)
        # A deferred transaction that reads and then writes would fail at once if it met a lock.
        bulk.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        return bulk

    def claim(self) -> None:
        try:
            self._owner.acquire()
        except Timeout:
            raise DatabaseInUse(
                f"Another markov-bandit process is using {self._path}. Stop it, set "
                "BANDIT_DATABASE_URL to another file, or use PostgreSQL to run several replicas.",
                self._address.read_text() if self._address.exists() else "",
            ) from None
        except OSError as error:
            raise StoreError(f"Cannot write beside {self._path}: {error.strerror}.") from None
        self._address.unlink(missing_ok=True)  # Left by a server that was killed.

    def announce(self, server_url: str) -> None:
        self._address.write_text(server_url)

    def close(self) -> None:
        super().close()
        if self._owner.is_locked:
            self._address.unlink(missing_ok=True)
            self._owner.release()

    def now(self, bulk: Bulk) -> int:
        return time.time_ns() // 1000

    def lock(self, bulk: Bulk, keys: Sequence[str], *, wait: bool) -> Locks:
        rows = bulk.read(_VERSIONS, [(key,) for key in keys])
        return Locks({key: (id_, version) for key, id_, version in rows}, set(), self.now(bulk))

    def lock_schema(self, bulk: Bulk) -> None:
        """A writing transaction holds the whole file already."""

    def table_names(self, bulk: Bulk) -> set[str]:
        return set(bulk.connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars())

    def check_writable(self) -> None:
        try:
            with tempfile.TemporaryFile(dir=self._path.parent) as trial:
                trial.write(bytes(ROOM_BYTES))
        except OSError as error:
            raise StoreError(f"Cannot write beside the database: {error.strerror}.") from None
        files = (self._path, Path(f"{self._path}-wal"))
        if any(_is_at_size_limit(file) for file in files if file.exists()):
            raise StoreError("The database has reached this process's limit on a file's size.")


def _is_at_size_limit(file: Path) -> bool:
    if sys.platform == "win32":
        return False
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return limit != resource.RLIM_INFINITY and file.stat().st_size + ROOM_BYTES > limit


def _engine(url: URL, connections: int, *pragmas: str) -> Engine:
    engine = create_engine(
        url,
        pool_size=connections,
        max_overflow=0,
        pool_timeout=8,  # Transactions wait here for their turn at the one writing connection.
        pool_use_lifo=True,
        hide_parameters=True,
        connect_args={"isolation_level": None, "timeout": 2, "cached_statements": 512},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        for pragma in (*pragmas, "foreign_keys = ON", "journal_size_limit = 67108864"):
            connection.execute(f"PRAGMA {pragma}")

    return engine
