"""Citus: PostgreSQL with every table sharded by experiment.

The statements are those of plain PostgreSQL. Here each names its experiment's id as a constant,
which is what lets Citus send it whole to one worker. A unique index cannot span shards, so keys
are kept unique, and turned into ids, by a small directory on the coordinator.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    MetaData,
    Table,
    Text,
    delete,
    false,
    insert,
)

from service.store import tables
from service.store.backends.bulk import Bulk, Row, Statement, Steps, Write
from service.store.backends.database import Locks
from service.store.backends.postgres import NOW, Postgres
from service.store.backends.postgres_bulk import PostgresBulk, fields_of

_SECONDS_PER_CHANGED_ROW = 0.001

directory = Table(
    "experiment_directory",
    MetaData(),
    Column("key", Text, primary_key=True),
    Column("id", BigInteger, nullable=False),
)


class CitusBulk(PostgresBulk):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        # Values are quoted into the text: Citus cannot reuse these plans, and several statements
        # can then share a round trip.
        self._cursor = psycopg.ClientCursor(self.driver)  # type: ignore[assignment]

    def id_of(self, key: str) -> int | None:
        id_: int | None = self.scalar(f"SELECT id FROM {directory.name} WHERE key = %s", (key,))
        return id_

    def has_key(self, key: str) -> ColumnElement[bool]:
        id_ = self.id_of(key)
        return false() if id_ is None else (tables.experiments.c.id == id_) & super().has_key(key)

    def write(self, writes: Sequence[Write]) -> None:
        bound: list[tuple[str, tuple[Any, ...]]] = []
        for statement, rows in writes:
            steps = statement.steps
            bound += self._bind(statement, rows) if steps is None else self._by_key(steps, rows)
        if bound:
            parameters = tuple(value for _, values in bound for value in values)
            self.execute("; ".join(sql for sql, _ in bound), parameters)

    def _bind(
        self, statement: Statement, rows: Sequence[Row]
    ) -> Iterator[tuple[str, tuple[Any, ...]]]:
        by_experiment: defaultdict[int, list[Row]] = defaultdict(list)
        for row in rows:
            by_experiment[row[0]].append(row)
        for id_, own in by_experiment.items():
            yield _for_one_experiment(statement), (self._pack(own), id_)

    def _by_key(self, steps: Steps, rows: Sequence[Row]) -> Iterator[tuple[str, tuple[Any, ...]]]:
        found: defaultdict[tuple[Any, ...], list[Any]] = defaultdict(list)
        for *start, last in self.read(steps.finding, rows):
            found[tuple(start)].append(last)
        *leading, final = steps.key
        where = " AND ".join([*(f"{name} = %s" for name in leading), f"{final} = ANY(%s)"])
        for prefix, lasts in found.items():
            self.driver.patience += len(lasts) * _SECONDS_PER_CHANGED_ROW
            yield f"{steps.change} WHERE {where}", (*prefix, lasts)


@lru_cache(maxsize=256)
def _for_one_experiment(statement: Statement) -> str:
    """Its parameters are the rows and the experiment's id."""
    items, fields = "jsonb_array_elements(%s::jsonb) AS item", fields_of(statement)[1:]
    if statement.sql.startswith("INSERT"):
        # Citus inserts on the worker only if the id comes from a table that is there too.
        selected = ", ".join(["owner.id AS column1", *fields])
        given = f"(SELECT {selected} FROM {items}, experiments AS owner WHERE owner.id = %s)"
        return statement.sql.format(given=f"{given} AS given")
    # One look-up an item. Left to choose, a worker takes a new experiment's log for a single row,
    # and goes through all the items for each row that it has.
    selected = ", ".join(["%s::bigint AS column1", *fields])
    each = statement.sql.format(given=f"(SELECT {selected}) AS given")
    distinct = "DISTINCT" if statement.sql.startswith("SELECT DISTINCT") else ""
    return f"SELECT {distinct} found.* FROM {items}, LATERAL ({each} OFFSET 0) AS found"


class Citus(Postgres):
    shared_transactions = False
    _bulk = CitusBulk
    _sets_up_each_transaction = True  # Only such settings reach the workers.
    _settings = (
        "plan_cache_mode = force_custom_plan",  # A generic plan has no id to find the shard by.
        "citus.propagate_set_commands = 'local'",  # Those that follow hold on the worker too.
        "synchronous_commit = on",
    )

    def lock(self, bulk: Bulk, keys: Sequence[str], *, wait: bool) -> Locks:
        """Always waits, since the transaction is for one experiment and holds up no other."""
        (key,) = keys
        assert isinstance(bulk, CitusBulk)
        query = """SELECT version FROM experiments WHERE id = %s AND experiment_key = %s
            FOR NO KEY UPDATE"""
        if (id_ := bulk.id_of(key)) is None or (version := bulk.scalar(query, (id_, key))) is None:
            return Locks({}, set(), 0)
        return Locks({key: (id_, version)}, set(), int(bulk.scalar(f"SELECT {NOW}")))

    def take_key(self, bulk: Bulk, key: str, id_: int) -> None:
        bulk.connection.execute(insert(directory).values(key=key, id=id_))

    def free_key(self, bulk: Bulk, key: str) -> None:
        bulk.connection.execute(delete(directory).where(directory.c.key == key))

    def finish_migration(self, bulk: Bulk) -> None:
        shard_tables(bulk)


def shard_tables(bulk: Bulk) -> None:
    """Spreads over the workers the experiments' tables that are still on the coordinator."""
    query = "SELECT logicalrelid::text FROM pg_dist_partition WHERE partmethod = 'h'"
    sharded = set(bulk.connection.exec_driver_sql(query).scalars())
    local = [
        table
        for table in tables.metadata.sorted_tables
        if table.name not in sharded and (table is tables.experiments or "experiment_id" in table.c)
    ]
    for table in sorted(local, key=lambda table: table is not tables.experiments):
        column, beside = "experiment_id", "experiments"
        if table is tables.experiments:
            column, beside = "id", "none"
        call = "SELECT create_distributed_table(%s, %s, colocate_with => %s)"
        bulk.execute(call, (table.name, column, beside))
    for table in local:
        bulk.execute("SELECT truncate_local_data_after_distributing_table(%s)", (table.name,))
