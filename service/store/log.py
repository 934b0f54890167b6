"""Reading an experiment's log in pages. `head` is its row of `experiments`."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from sqlalchemy import Column, select

from service.experiments.catalogue import Catalogue
from service.experiments.log_page import LogPage
from service.experiments.records import ChangeRecord, DecisionRecord, HistoryRecord
from service.store import tables
from service.store.backends.bulk import Bulk, Row, Statement
from service.store.rows import LAYOUTS, read_progress

PAGE_PLAYS = 3_000
_PAGE_BYTES = 4_000_000
_CONTEXTS_AT_A_TIME = 100  # Each may be 100 kB, and its size is known only once it is read.

_ROUNDS = {name: LAYOUTS[name].lookup("round >", "round <=") for name in ("decisions", "metrics")}
_CHANGES = LAYOUTS["changes"].lookup()

Entry = HistoryRecord | tuple[LogPage, DecisionRecord]


def rounds_per_page(plays: int) -> int:
    return max(1, PAGE_PLAYS // plays)


def read_page(
    bulk: Bulk,
    head: Any,
    after_round: int,
    count: int,
    *,
    contexts: bool = True,
    from_end: bool = False,
) -> LogPage:
    """Those of the next `count` rounds that the log holds. Read `head` in the same transaction.

    Where their contexts are large, it has only the first of them, or with `from_end` the last.
    """
    id_, rounds = head.id, range(after_round + 1, after_round + count + 1)
    texts: dict[int, str] = {}
    if contexts:
        found, rounds = _read_contexts(bulk, tables.contexts.c.round, id_, rounds, from_end)
        texts = {record.round: record.context for record in found}
    between = [(id_, rounds.start - 1, rounds.stop - 1)]
    decisions = _read(bulk, "decisions", between, _ROUNDS["decisions"])
    decisions.sort(key=attrgetter("round"))
    plays = [(id_, arm, decision.round) for decision in decisions for arm in decision.arms]
    has_windows = any(decision.deadline for decision in decisions)
    rewards, late, metrics = (
        {(record.arm, record.round): record for record in records}
        for records in (
            _read(bulk, "rewards", plays),
            _read(bulk, "late_rewards", plays if has_windows else []),
            _read(bulk, "metrics", between, _ROUNDS["metrics"]),
        )
    )
    return LogPage(rounds, decisions, rewards, late, metrics, read_progress(head).windows, texts)


def read_history(
    bulk: Bulk, id_: int, after_number: int, count: int = PAGE_PLAYS, *, from_end: bool = False
) -> list[HistoryRecord]:
    """Those of the next `count` imports that the log holds, or fewer as in `read_page`."""
    numbers = range(after_number + 1, after_number + count + 1)
    found, _ = _read_contexts(bulk, tables.history.c.number, id_, numbers, from_end)
    return sorted(found, key=attrgetter("number"))


def pruned_imports(bulk: Bulk, head: Any) -> int:
    """How many imports have been pruned. They are always the first."""
    history = tables.history.c
    query = select(history.number).where(history.experiment_id == head.id)
    first = bulk.connection.scalar(query.order_by(history.number).limit(1))
    return int(head.imported if first is None else first - 1)


def read_changes(bulk: Bulk, id_: int) -> list[ChangeRecord]:
    return sorted(_read(bulk, "changes", [(id_,)], _CHANGES))


def round_of(bulk: Bulk, head: Any, catalogue: Catalogue, decision_id: str) -> int:
    """The round that an id names, be it the server's or a client's, or else 0."""
    if (round_ := catalogue.round_of(decision_id)) or "\0" in decision_id:
        return round_
    return next((each.round for each in _read(bulk, "assignments", [(head.id, decision_id)])), 0)


def entries(bulk: Bulk, head: Any, rounds_at_a_time: int) -> Iterator[Entry]:
    """The log in the order that it happened, without the decisions' contexts."""
    imports = _all_history(bulk, head)
    imported = next(imports, None)
    for after in range(head.pruned_round, head.round, rounds_at_a_time):
        page = read_page(bulk, head, after, rounds_at_a_time, contexts=False)
        for decision in page.decisions:
            while imported is not None and imported.round < decision.round:
                yield imported
                imported = next(imports, None)
            yield page, decision
    if imported is not None:
        yield imported
        yield from imports


def _all_history(bulk: Bulk, head: Any) -> Iterator[HistoryRecord]:
    after_number = pruned_imports(bulk, head)
    while records := read_history(bulk, head.id, after_number):
        yield from records
        after_number = records[-1].number


def _read(bulk: Bulk, name: str, given: list[Any], statement: Statement | None = None) -> list[Any]:
    layout = LAYOUTS[name]
    return list(map(layout.record, bulk.read(statement or layout.by_key, given)))


def _read_contexts(
    bulk: Bulk, key: Column[int], id_: int, keys: range, from_end: bool
) -> tuple[list[Any], range]:
    """Records from one end of those keys until their contexts fill a page, and the keys covered."""
    table, layout = key.table, LAYOUTS[key.table.name]
    query = select(*(table.c[name] for name in layout.names)).where(table.c.experiment_id == id_)
    query = query.order_by(key.desc() if from_end else key).limit(_CONTEXTS_AT_A_TIME)
    found, size, first, last = [], 0, keys.start, keys.stop - 1
    while True:
        rows: list[Row] = list(bulk.connection.execute(query.where(key.between(first, last))))
        for record in map(layout.record, rows):
            found.append(record)
            size += len(record.context or "")
            reached = getattr(record, key.name)
            first, last = (first, reached - 1) if from_end else (reached + 1, last)
            if size >= _PAGE_BYTES:
                return found, range(reached, keys.stop) if from_end else range(keys.start, first)
        if len(rows) < _CONTEXTS_AT_A_TIME:
            return found, keys
