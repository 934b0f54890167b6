"""Rows for PostgreSQL travel as one JSON array a statement."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, cast

import orjson
from sqlalchemy import Connection
from sqlalchemy.dialects import postgresql

from service.store.backends.bulk import Bulk, Row, Statement, Write
from service.store.backends.postgres_pools import BRIEF_SILENCE_SECONDS, WatchedConnection

_SECONDS_PER_BYTE = 4e-6  # Added to the patience, so that a large write is not taken for a hang.


class PostgresBulk(Bulk):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.driver = cast(WatchedConnection, connection.connection.driver_connection)

    def hurry(self) -> None:
        self.driver.patience = BRIEF_SILENCE_SECONDS

    def write(self, writes: Sequence[Write]) -> None:
        """Sends all the writes, which must be to different rows, in one round trip."""
        bound = [pair for write in writes for pair in self._bind(*write)]
        if bound:
            steps = ", ".join(f"step{index} AS ({sql})" for index, (sql, _) in enumerate(bound))
            parameters = tuple(parameters[0] for _, parameters in bound)
            self.execute(f"WITH {steps} SELECT 1", parameters)

    def _bind(
        self, statement: Statement, rows: Sequence[Row]
    ) -> Iterator[tuple[str, tuple[Any, ...]]]:
        if rows:
            yield _with_json(statement), (self._pack(rows),)

    def _pack(self, rows: Sequence[Row]) -> str:
        packed = orjson.dumps(rows).decode()
        self.driver.patience += len(packed) * _SECONDS_PER_BYTE
        return packed


def fields_of(statement: Statement) -> list[str]:
    """The columns of `{given}`, read from a JSON array named `item`."""
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    return [
        f"(item ->> {index})::{column.type.compile(dialect)} AS column{index + 1}"
        for index, column in enumerate(statement.columns)
    ]


@lru_cache(maxsize=256)
def _with_json(statement: Statement) -> str:
    fields = ", ".join(fields_of(statement))
    # OFFSET 0 has each field parsed once, rather than wherever it is used.
    given = f"(SELECT {fields} FROM jsonb_array_elements(%s::jsonb) AS item OFFSET 0) AS given"
    return statement.sql.format(given=given)
