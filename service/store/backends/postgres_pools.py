"""Pools of PostgreSQL connections that leave a server once it is demoted or silent."""

import socket
import threading
import time
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import psycopg
from sqlalchemy import Engine, create_engine, event, exc
from sqlalchemy.pool import ConnectionPoolEntry

from service.store.backends.postgres_url import Address
from service.store.errors import StoreError

OLDEST_VERSION = 13
BRIEF_SILENCE_SECONDS = 5.0


class WatchedConnection(psycopg.Connection[Any]):
    """Knows how long it has waited for an answer.

    A frozen server's kernel still acknowledges every packet, so no timeout of TCP or libpq ends
    that wait.
    """

    patience = BRIEF_SILENCE_SECONDS
    waiting_since: float | None = None
    is_pooled = False
    is_set_up = False

    def wait(self, *arguments: Any, **options: Any) -> Any:
        self.waiting_since = time.monotonic()
        try:
            return super().wait(*arguments, **options)
        finally:
            self.waiting_since = None

    def cut(self) -> None:
        """Makes the waiting thread fail as on a lost connection. Closing would not be safe."""
        with (
            suppress(OSError, psycopg.Error),
            socket.fromfd(self.fileno(), socket.AF_INET, socket.SOCK_STREAM) as peer,
        ):
            peer.shutdown(socket.SHUT_RDWR)


class Pools:
    """Connections are in autocommit mode, so that the store can send its own BEGIN."""

    def __init__(self, address: Address, readers: int, writers: int) -> None:
        self._address = address
        self._connections: WeakSet[WatchedConnection] = WeakSet()
        self._lock = threading.Lock()
        self.reader, self.writer = self._engine(readers), self._engine(writers)
        event.listen(self.reader, "checkout", _check_still_primary)

    def cut_silent(self, most_seconds: float) -> None:
        with self._lock:
            connections = list(self._connections)
        now = time.monotonic()
        for connection in connections:
            since = connection.waiting_since
            if since is not None and now - since > min(connection.patience, most_seconds):
                connection.cut()

    def _engine(self, connections: int) -> Engine:
        engine = create_engine(
            self._address.url,
            pool_size=connections,
            max_overflow=0,
            pool_timeout=2,
            pool_use_lifo=True,
            hide_parameters=True,
            isolation_level="AUTOCOMMIT",
            use_native_hstore=False,
        )
        event.listen(engine, "do_connect", self._connect)
        return engine

    def _connect(
        self, _dialect: Any, _entry: Any, arguments: list[Any], options: dict[str, Any]
    ) -> WatchedConnection:
        connection = WatchedConnection.connect(*arguments, autocommit=True, **options)
        with self._lock:
            self._connections.add(connection)
        if (version := connection.info.server_version // 10_000) < OLDEST_VERSION:
            connection.close()
            raise StoreError(
                f"This is PostgreSQL {version}. Upgrade it to {OLDEST_VERSION} or later."
            )
        # A pooler greets with a process id of its own making. It may run each transaction on
        # another server connection, where our prepared statements are missing.
        ((process,),) = connection.execute("SELECT pg_backend_pid()")
        if self._address.pooled or process != connection.info.backend_pid:
            connection.is_pooled, connection.prepare_threshold = True, None
        return connection


def _check_still_primary(connection: WatchedConnection, entry: ConnectionPoolEntry, _: Any) -> None:
    """Replaces a reader's connection that is dead, or that would now read a standby's old data.

    A new connection is taken as it is: if that is read-only too, reading is better than nothing.
    """
    if not entry.info.get("used"):
        entry.info["used"] = True
        return
    connection.patience = BRIEF_SILENCE_SECONDS
    try:
        ((read_only,),) = connection.execute("SHOW transaction_read_only")
    except psycopg.Error as error:
        raise exc.InvalidatePoolError from error
    if read_only == "on":
        raise exc.InvalidatePoolError
