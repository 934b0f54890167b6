"""The list of experiments: searched, filtered and sorted by the database."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, func, select

from service.experiments.records import timestamp
from service.experiments.reporting.views import describe_experiment
from service.experiments.settings import Settings
from service.store.backends.database import Database
from service.store.loading import load_settings
from service.store.queries import View, fitting_a_page
from service.store.summaries import WITH_SUMMARY, read_summary
from service.store.tables import experiments, settings, summaries

Sort = Literal["created", "key", "round", "last_traffic"]

_ALL = WITH_SUMMARY.join(settings, settings.c.experiment_id == experiments.c.id)
_SORTED_BY: dict[Sort, ColumnElement[Any]] = {
    "created": experiments.c.id,
    "key": func.lower(experiments.c.key),
    "round": experiments.c.round,
    "last_traffic": func.coalesce(experiments.c.last_decision_at, 0),
}


@dataclass(frozen=True, slots=True)
class Selection:
    search: str | None
    status: str | None
    verdict: str | None
    sort: Sort
    descending: bool

    def conditions(self) -> list[ColumnElement[bool]]:
        conditions: list[ColumnElement[bool]] = [experiments.c.key.is_not(None)]
        if self.search:
            in_key = experiments.c.key.icontains(self.search, autoescape=True)
            in_description = settings.c.description.icontains(self.search, autoescape=True)
            conditions.append(in_key | in_description)
        if self.status:
            conditions.append(settings.c.status == self.status)
        if self.verdict:
            conditions.append(func.coalesce(summaries.c.state, "open") == self.verdict)
        return conditions


def list_experiments(database: Database, selection: Selection, cursor: int, limit: int) -> View:
    """Oldest first, a cursor is an id, so that pages miss nothing as experiments come and go.

    In any other order, where an experiment's place can change, it is a number of rows to skip.
    """
    by_id = selection.sort == "created" and not selection.descending
    order = _SORTED_BY[selection.sort], experiments.c.id
    columns = experiments.c.id, experiments.c.round, experiments.c.last_decision_at
    matching = (
        select(*columns, summaries.c.summary).select_from(_ALL).where(*selection.conditions())
    )
    query = matching.order_by(*(each.desc() if selection.descending else each for each in order))
    query = query.where(experiments.c.id > cursor) if by_id else query.offset(cursor)
    with database.reading() as bulk:
        total = bulk.connection.scalar(matching.with_only_columns(func.count()))
        found = bulk.connection.execute(query.limit(limit + 1)).all()
        items = fitting_a_page(
            _describe(row, load_settings(bulk, [row.id])[row.id]) for row in found[:limit]
        )
    following = None
    if len(found) > len(items):
        following = str(found[len(items) - 1].id if by_id else cursor + len(items))
    return {"items": items, "next_cursor": following, "total": total}


def _describe(row: Any, stored: Settings) -> View:
    summary = read_summary(row.summary)
    return describe_experiment(stored, row.round) | {
        "verdict": row.summary and {"state": summary.state, "text": summary.text},
        "checks": summary.checks,
        "last_decision_at": row.last_decision_at and timestamp(row.last_decision_at),
    }
