"""Reading and writing many rows, of many experiments, in one statement.

`executemany` pays for the driver and the GIL on every row. Here the rows travel as one relation
instead: a VALUES list on SQLite and a JSON array on PostgreSQL. Only table and column names of
our own are ever formatted into the SQL.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, compress, count
from operator import not_
from typing import Any

import orjson
from sqlalchemy import Column, ColumnElement, Connection, Double, Table
from sqlalchemy.exc import DBAPIError

from service.store.tables import experiments

Row = Sequence[Any]


@dataclass(frozen=True, eq=False)
class Statement:
    """SQL in which `{given}` is a relation with these columns' types, named column1, column2…

    column1 is an experiment's id, and every table that is read is tied to it. Citus finds the
    shard that way.
    """

    sql: str
    columns: tuple[Column[Any], ...]
    packed: "Statement | None" = None  # For SQLite: the same rows as one JSON array.
    steps: "Steps | None" = None  # For Citus: the same change without a join.


@dataclass(frozen=True)
class Steps:
    """Find the keys, and then change the rows that have them."""

    finding: Statement
    change: str
    key: tuple[str, ...]


Write = tuple[Statement, Sequence[Row]]


def column_list(table: Table, names: Sequence[str]) -> str:
    return ", ".join(f'{table.name}."{table.c[name].name}"' for name in names)


def insert(table: Table, names: Sequence[str] = (), *, replace: bool = False) -> Statement:
    """For rows that have those columns in that order, by default all of the table's."""
    columns = tuple(table.c[name] for name in names or table.c.keys())
    listed = ", ".join(f'"{column.name}"' for column in columns)
    sql = f"INSERT INTO {table.name} ({listed}) SELECT * FROM {{given}} WHERE true"
    if replace:
        key = ", ".join(f'"{column.name}"' for column in table.primary_key)
        updates = (f'"{c.name}" = excluded."{c.name}"' for c in columns if not c.primary_key)
        sql += f" ON CONFLICT ({key}) DO UPDATE SET {', '.join(updates)}"
    return Statement(sql, columns)


def lookup(table: Table, *conditions: str, names: Sequence[str] = ()) -> Statement:
    """Rows by primary key, or by conditions such as "experiment_id =" and "version >".

    They have the columns of those `names`, by default all of the table's.
    """
    conditions = conditions or tuple(f"{column.name} =" for column in table.primary_key)
    names = names or table.c.keys()
    where = " AND ".join(
        f"{table.name}.{condition} given.column{number}"
        for number, condition in enumerate(conditions, 1)
    )
    # CROSS JOIN fixes SQLite's join order: from the keys given into the table's index.
    source = f"FROM {{given}} CROSS JOIN {table.name} WHERE {where}"
    selected = column_list(table, names)
    given = tuple(table.c[condition.split()[0]] for condition in conditions)
    packed = Statement(f"SELECT json_group_array(json_array({selected})) {source}", given)
    has_floats = any(isinstance(table.c[name].type, Double) for name in names)
    # SQLite's JSON would round floats to 15 digits.
    return Statement(f"SELECT {selected} {source}", given, None if has_floats else packed)


def change_matching(
    change: str, key: Sequence[str], source: str, where: str, given: Sequence[Column[Any]]
) -> Statement:
    """An UPDATE or DELETE of the rows with the `key` of any row of `source` that fits."""
    key, given = ("experiment_id", *key), tuple(given)
    names = ", ".join(key)
    found = f"SELECT {names} FROM {{given}} CROSS JOIN {source} WHERE experiment_id = column1"
    finding = Statement(f"{found} AND {where}", given)
    steps = Steps(finding, change, key)
    return Statement(f"{change} WHERE ({names}) IN ({finding.sql})", given, steps=steps)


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

    def scalar(self, sql: str, parameters: tuple[Any, ...] = ()) -> Any:
        """The first value of the first row, or None."""
        self.execute(sql, parameters)
        row = self._cursor.fetchone()
        return row and row[0]

    def has_key(self, key: str) -> ColumnElement[bool]:
        """The condition that finds an experiment's row."""
        return experiments.c.key == key

    def hurry(self) -> None:  # noqa: B027
        """Says that requests queue behind this transaction, so a silent server is soon given up."""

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
    # Below any build's limit on parameters, and few enough sizes to keep all prepared. Each
    # statement waits for the GIL again, so a large write goes in large parts.
    _FEW_ROWS, _MANY_ROWS = 64, 512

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
        start, shared = 0, (False,) * len(statement.columns)
        constants: list[Any] = []
        if len(rows) >= self._FEW_ROWS:
            # Binding costs more than storing, and most columns of a batch hold one value.
            columns = list(zip(*rows, strict=True))
            shared = tuple(c[0] == c[-1] and c.count(c[0]) == len(c) for c in columns)
            shared = shared if not all(shared) else (False, *shared[1:])
            constants = list(compress(rows[0], shared))
            rows = list(zip(*compress(columns, map(not_, shared)), strict=True))
        while left := len(rows) - start:
            size = self._MANY_ROWS if left >= self._MANY_ROWS else self._FEW_ROWS
            part = rows[start : start + size]
            start += len(part)
            parameters = (*constants, *chain.from_iterable(part))
            yield _with_values(statement, len(part), shared), parameters


class HeldWrites(SqliteBulk):
    """Reads as usual, and keeps what it is given to write for another transaction."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.writes: list[Write] = []

    def write(self, writes: Sequence[Write]) -> None:
        self.writes += writes


@lru_cache(maxsize=2048)
def _with_values(statement: Statement, rows: int, shared: tuple[bool, ...]) -> str:
    """The `shared` columns are bound once, ahead of the rows."""
    row = f"({', '.join('?' * shared.count(False))})"
    given = f"(VALUES {', '.join([row] * rows)})"
    if any(shared):
        own = (f"column{number}" for number in count(1))
        named = (f"{'?' if one else next(own)} AS column{n}" for n, one in enumerate(shared, 1))
        given = f"(SELECT {', '.join(named)} FROM {given})"
    return statement.sql.format(given=f"{given} AS given")
