"""What the store needs from a database, whichever it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from sqlalchemy import Connection, Engine

from service.store.backends.bulk import Bulk

READERS = 5
SHARED_LANES, SOLO_LANES, JOB_THREADS = 3, 7, 2
WRITERS = SHARED_LANES + SOLO_LANES + JOB_THREADS

ROOM_BYTES = 128 * 1024
"""A disk that cannot take this much more counts as full."""


@dataclass(frozen=True, slots=True)
class Locks:
    """The experiments that a transaction may write to, as id and version by key."""

    held: dict[str, tuple[int, int]]
    busy: set[str]
    now: int


class Database(ABC):
    concurrent_writers: ClassVar[bool]
    shared_transactions: ClassVar[bool] = True  # Whether one may write to several experiments.
    url: str  # As it was given, for another process to open.
    reader: Engine
    writer: Engine

    @contextmanager
    def reading(self) -> Iterator[Bulk]:
        """A read-only transaction that sees one moment of the database."""
        with self.reader.begin() as connection:
            yield self.begin(connection, writing=False)

    @contextmanager
    def writing(self) -> Iterator[Bulk]:
        """A transaction that is on disk when the block ends."""
        with self.writer.begin() as connection:
            yield self.begin(connection, writing=True)

    def close(self) -> None:
        self.reader.dispose()
        self.writer.dispose()

    def cut_silent_connections(self, most_seconds: float) -> None:  # noqa: B027
        """Fails the statements that a server has left unanswered for too long. Call it often."""

    def prepare(self, bulk: Bulk) -> None:  # noqa: B027
        """Readies a database that has none of our tables yet, or refuses an unfit one."""

    def finish_migration(self, bulk: Bulk) -> None:  # noqa: B027
        """Runs after the migrations, in their transaction."""

    def take_key(self, bulk: Bulk, key: str, id_: int) -> None:  # noqa: B027
        """Raises IntegrityError for a taken key, where the experiment's own row does not."""

    def free_key(self, bulk: Bulk, key: str) -> None:  # noqa: B027
        """Undoes `take_key`."""

    @abstractmethod
    def begin(self, connection: Connection, *, writing: bool) -> Bulk: ...

    @abstractmethod
    def claim(self) -> None:
        """Takes the right to write, where only one process may have it."""

    @abstractmethod
    def announce(self, server_url: str) -> None:
        """Tells processes that fail to claim the database which server to go through."""

    @abstractmethod
    def now(self, bulk: Bulk) -> int:
        """The database's clock."""

    @abstractmethod
    def lock(self, bulk: Bulk, keys: Sequence[str], *, wait: bool) -> Locks:
        """Locks those of the experiments that exist. Unless it may wait, it skips busy ones."""

    @abstractmethod
    def lock_schema(self, bulk: Bulk) -> None:
        """Keeps other processes from migrating until this transaction ends."""

    @abstractmethod
    def table_names(self, bulk: Bulk) -> set[str]:
        """The names that are taken where our tables go."""

    @abstractmethod
    def check_writable(self) -> None:
        """Raises if the database is read-only or its disk is full. It waits for no writer."""
