"""What the store needs from a database, whichever it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from sqlalchemy import Connection, Engine

from service.store.backends.bulk import Bulk

READERS = 4


@dataclass(frozen=True, slots=True)
class Locks:
    """The experiments that a transaction may write to, as id and version by key."""

    held: dict[str, tuple[int, int]]
    busy: set[str]
    now: int


class Database(ABC):
    concurrent_writers: ClassVar[bool]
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
