"""Reading an experiment's log in pages. `head` is its row of `experiments`."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from sqlalchemy import select

from service.experiments.catalogue import Catalogue
from service.experiments.log_page import LogPage
from service.experiments.records import (
    ChangeRecord,
    DecisionRecord,
    HistoryRecord,
    Play,
    RewardRecord,
)
from service.store import rows, tables
from service.store.backends.bulk import Bulk, Statement, lookup
from service.store.tables import history
from service.store.writes.fetching import ASSIGNMENTS, LATE_REWARDS, REWARDS

PAGE_PLAYS = 3_000
_PAGE_BYTES = 4_000_000

_BETWEEN = ("experiment_id =", "round >", "round <=")
_ROUNDS = lookup(tables.decisions, *_BETWEEN)
_CONTEXTS = lookup(tables.contexts, *_BETWEEN)
_CHANGES = lookup(tables.changes, "experiment_id =")


def read_page(
    bulk: Bulk, head: Any, after_round: int, count: int, *, contexts: bool = True
) -> LogPage:
    """Those of the next `count` rounds that the log holds. Read `head` in the same transaction."""
    id_, between = head.id, [(head.id, after_round, after_round + count)]
    found = sorted(map(rows.read_decision, bulk.read(_ROUNDS, between)), key=attrgetter("round"))
    plays = [(id_, arm, decision.round) for decision in found for arm in decision.arms]

    def reported(statement: Statement) -> dict[Play, RewardRecord]:
        return {(row[1], row[2]): RewardRecord(*row[1:]) for row in bulk.read(statement, plays)}

    return LogPage(
        found,
        reported(REWARDS),
        reported(LATE_REWARDS) if any(decision.deadline for decision in found) else {},
        rows.read_progress(head).windows,
        {row[1]: row[2] for row in bulk.read(_CONTEXTS, between if contexts else [])},
    )


def page_size(head: Any, plays: int) -> int:
    """How many rounds to read at a time."""
    largest = rows.read_progress(head).largest_entry
    return max(1, min(PAGE_PLAYS // plays, _PAGE_BYTES // (largest + 1)))


def round_of(bulk: Bulk, head: Any, catalogue: Catalogue, decision_id: str) -> int:
    """The round that an id names, be it the server's or a client's, or else 0."""
    if (round_ := catalogue.round_of(decision_id)) or "\0" in decision_id:
        return round_
    return next((int(row[2]) for row in bulk.read(ASSIGNMENTS, [(head.id, decision_id)])), 0)


def read_history(bulk: Bulk, id_: int, after_number: int) -> list[HistoryRecord]:
    query = select(history).where(history.c.experiment_id == id_, history.c.number > after_number)
    found = bulk.connection.execute(query.order_by(history.c.number).limit(PAGE_PLAYS))
    return [HistoryRecord(*row[1:]) for row in found]


def read_changes(bulk: Bulk, id_: int) -> list[ChangeRecord]:
    return sorted(map(rows.read_change, bulk.read(_CHANGES, [(id_,)])))


def entries(
    bulk: Bulk, head: Any, plays: int
) -> Iterator[HistoryRecord | tuple[LogPage, DecisionRecord]]:
    """The log in the order that it happened, without contexts."""
    imports, size = _all_history(bulk, head.id), page_size(head, plays)
    imported = next(imports, None)
    for after in range(head.pruned_round, head.round, size):
        page = read_page(bulk, head, after, size, contexts=False)
        for decision in page.decisions:
            while imported is not None and imported.round < decision.round:
                yield imported
                imported = next(imports, None)
            yield page, decision
    if imported is not None:
        yield imported
        yield from imports


def _all_history(bulk: Bulk, id_: int) -> Iterator[HistoryRecord]:
    after_number = 0
    while records := read_history(bulk, id_, after_number):
        yield from records
        after_number = records[-1].number
