"""Reading an experiment's log in pages."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import select

from service.experiments.records import DecisionRecord, HistoryRecord, Play, RewardRecord
from service.experiments.reporting.views import LogPage
from service.store import rows
from service.store.backends.bulk import Bulk, Statement, lookup
from service.store.tables import decisions, experiments, history
from service.store.writes.fetching import LATE_REWARDS, REWARDS

PAGE_PLAYS = 3_000

_ROUNDS = lookup(decisions, "experiment_id =", "round >", "round <=")


def read_page(bulk: Bulk, id_: int, after_round: int, count: int) -> LogPage:
    """Those of the next `count` rounds that the log holds."""
    between = bulk.read(_ROUNDS, [(id_, after_round, after_round + count)])
    found = sorted(map(rows.read_decision, between))
    plays = [(id_, arm, decision.round) for decision in found for arm in decision.arms]
    settled = select(experiments.c.settled_round).where(experiments.c.id == id_)

    def reported(statement: Statement) -> dict[Play, RewardRecord]:
        return {(row[1], row[2]): RewardRecord(*row[1:]) for row in bulk.read(statement, plays)}

    has_window = any(decision.deadline for decision in found)
    late = reported(LATE_REWARDS) if has_window else {}
    return LogPage(found, reported(REWARDS), late, bulk.connection.scalar(settled) or 0)


def unpruned_rounds(head: Any) -> range:
    return range(head.pruned_round + 1, head.round + 1)


def read_history(bulk: Bulk, id_: int, after_number: int) -> list[HistoryRecord]:
    query = select(history).where(history.c.experiment_id == id_, history.c.number > after_number)
    found = bulk.connection.execute(query.order_by(history.c.number).limit(PAGE_PLAYS))
    return [HistoryRecord(*row[1:]) for row in found]


def page_size(plays: int) -> int:
    return max(1, PAGE_PLAYS // plays)


def entries(
    bulk: Bulk, head: Any, plays: int
) -> Iterator[HistoryRecord | tuple[LogPage, DecisionRecord]]:
    """The log of the experiment with that row, in the order that it happened."""
    id_ = head.id
    imports = _all_history(bulk, id_)
    imported = next(imports, None)
    for first in unpruned_rounds(head)[:: page_size(plays)]:
        page = read_page(bulk, id_, first - 1, page_size(plays))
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
