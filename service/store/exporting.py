"""Reading a whole log for an export. Each page has a short transaction of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from sqlalchemy import Column, func, literal_column, select

from service.experiments.experiment import Catalogue
from service.experiments.refusals import Cause, Refusal
from service.experiments.reporting.export import (
    COLUMNS,
    Export,
    HistoryRows,
    Row,
    metric_columns,
    play_rows,
    sliced,
)
from service.store import log, tables
from service.store.backends.bulk import Bulk
from service.store.backends.database import Database
from service.store.loading import find, load_settings

_BLOCK, _BLOCKS_AT_A_TIME = 200, 100


def export_log(database: Database, key: str, after_round: int) -> Export:
    """The log as far as it goes now. Its pages raise a Refusal if rows go before they are read."""
    with database.reading() as bulk:
        head = find(bulk, key)
        catalogue = Catalogue(load_settings(bulk, [head.id])[head.id])
        pruned = head.imported if after_round else log.pruned_imports(bulk, head)
    reader = _Reader(database, head, catalogue)
    rounds = range(max(after_round, head.pruned_round) + 1, head.round + 1)

    def pages() -> Iterator[list[Row]]:
        yield from reader.history(pruned + 1)
        yield from reader.plays(rounds)

    imports = range(pruned + 1, head.imported + 1)
    densities = chain(
        reader.densities(tables.history.c.number, imports),
        reader.densities(tables.contexts.c.round, rounds),
    )
    return Export((*COLUMNS, *metric_columns(catalogue)), pages(), rounds, densities)


class _Reader:
    def __init__(self, database: Database, head: Any, catalogue: Catalogue) -> None:
        self._database = database
        self._head = head
        self._catalogue = catalogue

    def history(self, number: int) -> Iterator[list[Row]]:
        last = self._head.imported
        numbering = HistoryRows(self._catalogue, last)
        while number <= last:
            with self._reading() as (bulk, head):
                records = log.read_history(bulk, head.id, number - 1)
            if not records or records[0].number != number:
                raise _overtaken()
            yield [numbering.row(record) for record in records if record.number <= last]
            number = records[-1].number + 1

    def plays(self, rounds: range) -> Iterator[list[Row]]:
        while rounds:
            count = min(len(rounds), log.rounds_per_page(self._catalogue.definition.plays))
            with self._reading() as (bulk, head):
                page = log.read_page(bulk, head, rounds.start - 1, count)
            if len(page.decisions) != len(page.rounds):
                raise _overtaken()
            yield from sliced(play_rows(self._catalogue, page))
            rounds = rounds[len(page.rounds) :]

    def densities(self, key: Column[int], keys: range) -> Iterator[float]:
        """For each piece of those keys, the bytes of context to a row in its fullest block."""
        table, step = key.table, _BLOCK * _BLOCKS_AT_A_TIME
        size = func.sum(func.length(table.c.context))
        query = select(size).where(table.c.experiment_id == self._head.id)
        query = query.group_by(literal_column(f"{key.name} / {_BLOCK}"))
        for first in keys[::step]:
            with self._database.reading() as bulk:
                sizes = bulk.connection.scalars(query.where(key.between(first, first + step - 1)))
                fullest = max(filter(None, sizes), default=0)
            yield float(fullest) / _BLOCK

    @contextmanager
    def _reading(self) -> Iterator[tuple[Bulk, Any]]:
        """After a deletion or a failover, the key and even the id may be another experiment's."""
        with self._database.reading() as bulk:
            head = find(bulk, self._head.key)
            if load_settings(bulk, [head.id])[head.id].secret != self._catalogue.settings.secret:
                raise _overtaken()
            yield bulk, head


def _overtaken() -> Refusal:
    return Refusal(Cause.DECISION_NOT_FOUND, "Rows were pruned or deleted during the export.")
