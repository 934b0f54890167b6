"""Lists across experiments. Each is cut down to what the caller's key reaches."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import orjson
import structlog
from sqlalchemy import ColumnElement, exc, func, select, true, tuple_

from service.experiments.principal import Principal
from service.experiments.records import ChangeRecord, timestamp
from service.experiments.reporting.views import describe_change, describe_experiment
from service.store.backends.bulk import Bulk
from service.store.backends.database import Database
from service.store.loading import load_settings
from service.store.queries import View, fitting_a_page
from service.store.summaries import WITH_SUMMARY, read_summary
from service.store.tables import experiments, settings, summaries
from service.store.team_tables import audit_log

Sort = Literal["created", "key", "round", "last_traffic"]

_ALL = WITH_SUMMARY.join(settings, settings.c.experiment_id == experiments.c.id)
_SORTED_BY: dict[Sort, ColumnElement[Any]] = {
    "created": experiments.c.id,
    "key": func.lower(experiments.c.key),
    "round": experiments.c.round,
    "last_traffic": func.coalesce(experiments.c.last_decision_at, 0),
}
_HAS_VERDICT_TO_ACT_ON = (summaries.c.state != "open") & (settings.c.status == "running")
_NEEDS_ATTENTION = (
    (summaries.c.alarming & (settings.c.status != "shipped")) | _HAS_VERDICT_TO_ACT_ON
).is_(true())


@dataclass(frozen=True, slots=True)
class Selection:
    caller: Principal
    search: str | None
    status: str | None
    verdict: str | None
    attention: bool
    sort: Sort
    descending: bool

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        yield experiments.c.key.is_not(None)
        yield _within_scope(experiments.c.key, self.caller)
        if self.status:
            yield settings.c.status == self.status
        if self.verdict:
            yield func.coalesce(summaries.c.state, "open") == self.verdict
        if self.attention:
            yield _NEEDS_ATTENTION


def list_experiments(database: Database, selection: Selection, cursor: int, limit: int) -> View:
    """Oldest first, a cursor is an id, so that pages miss nothing as experiments come and go.

    In any other order, where an experiment's place can change, it is a number of rows to skip.
    """
    by_id = selection.sort == "created" and not selection.descending
    unreadable: list[str] = []
    with database.reading() as bulk:
        matching = _matching_ids(bulk, selection)
        left = [id_ for id_ in matching if id_ > cursor] if by_id else matching[cursor:]
        items = fitting_a_page(_describe_each(bulk, left[:limit], unreadable))
    shown, following = len(items) + len(unreadable), None
    if 0 < shown < len(left):
        following = str(left[shown - 1] if by_id else cursor + shown)
    page = {"items": items, "next_cursor": following, "total": len(matching)}
    return page | {"unreadable": unreadable}


def bulk_evaluation_keys(database: Database, caller: Principal) -> list[str]:
    key = experiments.c.key
    query = select(key).where(key.is_not(None), experiments.c.bulk_evaluation)
    query = query.where(_within_scope(key, caller)).order_by(experiments.c.id)
    with database.reading() as bulk:
        return list(bulk.connection.scalars(query))


def list_changes(
    database: Database,
    caller: Principal,
    experiment: str | None,
    cursor: str | None,
    limit: int,
    *,
    descending: bool,
) -> View:
    """A cursor holds the last row's place in the order. Changes of keys have no experiment."""
    row = audit_log.c
    order = row.created_at, row.experiment_id, row.number
    query = select(audit_log).where(_within_scope(row.experiment, caller))
    if caller.role != "admin":
        query = query.where(row.experiment.is_not(None))
    if experiment is not None:
        query = query.where(row.experiment == experiment)
    if cursor is not None:
        place, last = tuple_(*order), tuple(map(int, cursor.split("-")))
        query = query.where(place < last if descending else place > last)
    query = query.order_by(*(each.desc() if descending else each for each in order))
    with database.reading() as bulk:
        found = bulk.connection.execute(query.limit(limit + 1)).all()
    items, following = fitting_a_page(map(_describe_change, found[:limit])), None
    if len(found) > len(items):
        following = "{0.created_at}-{0.experiment_id}-{0.number}".format(found[len(items) - 1])
    return {"items": items, "next_cursor": following}


def _within_scope(key: ColumnElement[Any], caller: Principal) -> ColumnElement[bool]:
    """`Principal.may_reach` in SQL. LIKE would ignore case on SQLite."""
    if caller.experiments is None:
        return true()
    patterns = (".*".join(map(re.escape, each.split("*"))) for each in caller.experiments)
    return key.regexp_match(f"^(?:{'|'.join(patterns)})$")


def _matching_ids(bulk: Bulk, selection: Selection) -> Sequence[int]:
    order = _SORTED_BY[selection.sort], experiments.c.id
    query = select(experiments.c.id).select_from(_ALL).where(*selection.conditions())
    query = query.order_by(*(each.desc() if selection.descending else each for each in order))
    if not selection.search:
        return bulk.connection.scalars(query).all()
    # Not in SQL: SQLite, and PostgreSQL in the C locale, know the cases of ASCII letters only.
    words = _folded(selection.search).split()
    rows = bulk.connection.execute(query.add_columns(experiments.c.key, settings.c.description))
    texts = ((id_, _folded(f"{key} {description or ''}")) for id_, key, description in rows)
    return [id_ for id_, text in texts if all(word in text for word in words)]


def _folded(text: str) -> str:
    """Without case and accents."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))


def _describe_each(bulk: Bulk, ids: Sequence[int], unreadable: list[str]) -> Iterator[View]:
    columns = experiments.c.id, experiments.c.key, experiments.c.round
    query = select(*columns, experiments.c.last_decision_at, summaries.c.summary)
    query = query.add_columns(_NEEDS_ATTENTION.label("attention")).select_from(_ALL)
    rows = {row.id: row for row in bulk.connection.execute(query.where(experiments.c.id.in_(ids)))}
    # On Citus each statement sees its own moment, so one may have been deleted meanwhile.
    for row in (rows[id_] for id_ in ids if id_ in rows):
        try:
            view = _describe(bulk, row)
        except exc.DBAPIError:
            raise
        except Exception:
            structlog.get_logger().exception("experiment unreadable", experiment=row.key)
            unreadable.append(row.key)
        else:
            yield view


def _describe(bulk: Bulk, row: Any) -> View:
    summary = read_summary(row.summary)
    return describe_experiment(load_settings(bulk, [row.id])[row.id], row.round) | {
        "verdict": row.summary and {"state": summary.state, "text": summary.text},
        "leaders": summary.leaders,
        "checks": summary.checks,
        "attention": row.attention,
        "last_decision_at": row.last_decision_at and timestamp(row.last_decision_at),
    }


def _describe_change(row: Any) -> View:
    change = ChangeRecord(row.number, row.round, row.created_at, row.kind, orjson.loads(row.detail))
    return {"experiment": row.experiment, **describe_change(change)}
