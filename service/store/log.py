"""Reading an experiment's log in pages."""

from collections.abc import Iterator

from sqlalchemy import select

from service.experiments.records import DecisionRecord, HistoryRecord, Play, RewardRecord
from service.experiments.views import LogPage
from service.store import rows
from service.store.bulk import Bulk, Statement
from service.store.fetching import LATE_REWARDS, REWARDS
from service.store.tables import decisions, experiments, history

PAGE_PLAYS = 3_000


def read_page(bulk: Bulk, id_: int, after_round: int, count: int) -> LogPage:
    query = select(decisions).where(decisions.c.experiment_id == id_)
    query = query.where(decisions.c.round > after_round).order_by(decisions.c.round).limit(count)
    found = [rows.read_decision(row) for row in bulk.connection.execute(query)]
    plays = [(id_, arm, decision.round) for decision in found for arm in decision.arms]
    settled = select(experiments.c.settled_round).where(experiments.c.id == id_)

    def reported(statement: Statement) -> dict[Play, RewardRecord]:
        return {(row[1], row[2]): RewardRecord(*row[1:]) for row in bulk.read(statement, plays)}

    has_window = any(decision.deadline for decision in found)
    late = reported(LATE_REWARDS) if has_window else {}
    return LogPage(found, reported(REWARDS), late, bulk.connection.scalar(settled) or 0)


def read_history(bulk: Bulk, id_: int, after_number: int) -> list[HistoryRecord]:
    query = select(history).where(history.c.experiment_id == id_, history.c.number > after_number)
    found = bulk.connection.execute(query.order_by(history.c.number).limit(PAGE_PLAYS))
    return [HistoryRecord(*row[1:]) for row in found]


def page_size(plays: int) -> int:
    return max(1, PAGE_PLAYS // plays)


def entries(
    bulk: Bulk, id_: int, plays: int
) -> Iterator[HistoryRecord | tuple[LogPage, DecisionRecord]]:
    """The whole log in the order that it happened."""
    imports = _all_history(bulk, id_)
    imported = next(imports, None)
    after_round = 0
    while (page := read_page(bulk, id_, after_round, page_size(plays))).decisions:
        for decision in page.decisions:
            while imported is not None and imported.round < decision.round:
                yield imported
                imported = next(imports, None)
            yield page, decision
        after_round = page.decisions[-1].round
    if imported is not None:
        yield imported
        yield from imports


def _all_history(bulk: Bulk, id_: int) -> Iterator[HistoryRecord]:
    after_number = 0
    while records := read_history(bulk, id_, after_number):
        yield from records
        after_number = records[-1].number
