"""Reading and writing many rows, of many experiments, in one statement.

`executemany` pays for the driver and the GIL on every row. Here the rows travel as one relation
instead: a VALUES list on SQLite and a JSON array on PostgreSQL. Only table and column names of
our own are ever formatted into the SQL.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

import orjson
from sqlalchemy import Column, Connection, Double, Table
from sqlalchemy.dialects import postgresql
from sqlalchemy.exc import DBAPIError

Row = Sequence[Any]


@dataclass(frozen=True, eq=False)
class Statement:
    """SQL in which `{given}` is a relation with these columns' types, named column1, column2…"""

    sql: str
    columns: tuple[Column[Any], ...]
    packed: "Statement | None" = None  # For SQLite: the same rows as one JSON array.


Write = tuple[Statement, Sequence[Row]]


def column_list(table: Table) -> str:
    return ", ".join(f'{table.name}."{column.name}"' for column in table.columns)


def insert(table: Table, *, replace: bool = False, without: Sequence[str] = ()) -> Statement:
    columns = tuple(column for column in table.columns if column.name not in without)
    names = ", ".join(f'"{column.name}"' for column in columns)
    sql = f"INSERT INTO {table.name} ({names}) SELECT * FROM {{given}} WHERE true"
    if replace:
        key = ", ".join(f'"{column.name}"' for column in table.primary_key)
        updates = (f'"{c.name}" = excluded."{c.name}"' for c in columns if not c.primary_key)
        sql += f" ON CONFLICT ({key}) DO UPDATE SET {', '.join(updates)}"
    return Statement(sql, columns)


def lookup(table: Table, *conditions: str) -> Statement:
    """Whole rows by primary key, or by conditions such as "experiment_id =" and "version >"."""
    conditions = conditions or tuple(f"{column.name} =" for column in table.primary_key)
    where = " AND ".join(
        f"{table.name}.{condition} given.column{number}"
        for number, condition in enumerate(conditions, 1)
    )
    # CROSS JOIN fixes SQLite's join order: from the keys given into the table's index.
    source, selected = f"FROM {{given}} CROSS JOIN {table.name} WHERE {where}", column_list(table)
    given = tuple(table.c[condition.split()[0]] for condition in conditions)
    packed = Statement(f"SELECT json_group_array(json_array({selected})) {source}", given)
    has_floats = any(isinstance(column.type, Double) for column in table.columns)
    # SQLite's JSON would round floats to 15 digits.
    return Statement(f"SELECT {selected} {source}", given, None if has_floats else packed)


class Bulk(ABC):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._cursor = connection.connection.cursor()

    def execute(self, sql: str, parameters: tuple[Any, ...] = ()) -> None:
        """Goes straight to the driver: SQLAlchemy's own path costs more than these statements."""
        driver_error = self.connection.dialect.loaded_dbapi.Error
        try:
            self._cursor.execute(sql, parameters)
        except driver_error as error:
            raise DBAPIError.instance(None, None, error, driver_error) from error

    def read(self, statement: Statement, rows: Sequence[Row]) -> list[Row]:
        found: list[Row] = []
        if not rows:
            return found
        for sql, parameters in self._bind(statement, rows):
            self.execute(sql, parameters)
            found += self._cursor.fetchall()
        return found

    def write(self, writes: Sequence[Write]) -> None:
        for statement, rows in writes:
            for sql, parameters in self._bind(statement, rows):
                self.execute(sql, parameters)

    @abstractmethod
    def _bind(
        self, statement: Statement, rows: Sequence[Row]
    ) -> Iterator[tuple[str, tuple[Any, ...]]]: ...


class SqliteBulk(Bulk):
    # Far below any build's limit on parameters, and few enough sizes to keep all prepared.
    _ROWS_AT_A_TIME = 64

    def read(self, statement: Statement, rows: Sequence[Row]) -> list[Row]:
        """The driver gives up the GIL at each row, and on a busy server waits to get it back."""
        if statement.packed is None or not rows:
            return super().read(statement, rows)
        return [
            row for (part,) in super().read(statement.packed, rows) for row in orjson.loads(part)
        ]

    def _bind(
        self, statement: Statement, rows: Sequence[Row]
    ) -> Iterator[tuple[str, tuple[Any, ...]]]:
        for start in range(0, len(rows), self._ROWS_AT_A_TIME):
            part = rows[start : start + self._ROWS_AT_A_TIME]
            yield _with_values(statement, len(part)), tuple(chain.from_iterable(part))


class PostgresBulk(Bulk):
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
            yield _with_json(statement), (orjson.dumps(rows).decode(),)


@lru_cache(maxsize=2048)
def _with_values(statement: Statement, rows: int) -> str:
    row = f"({', '.join('?' * len(statement.columns))})"
    return statement.sql.format(given=f"(VALUES {', '.join([row] * rows)}) AS given")


@lru_cache(maxsize=256)
def _with_json(statement: Statement) -> str:
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    fields = ", ".join(
        f"(item ->> {index})::{column.type.compile(dialect)} AS column{index + 1}"
        for index, column in enumerate(statement.columns)
    )
    # OFFSET 0 has each field parsed once, rather than wherever it is used.
    given = f"(SELECT {fields} FROM jsonb_array_elements(%s::jsonb) AS item OFFSET 0) AS given"
    return statement.sql.format(given=given)
