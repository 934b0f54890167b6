"""Reads. Each sees one committed moment, and none uses the writer's cache."""

from collections.abc import Iterable, Sequence
from typing import Any

import orjson
from sqlalchemy import select

from service.core.statistics.metrics import SegmentTable
from service.experiments.experiment import Catalogue, Experiment
from service.experiments.refusals import Cause, Refusal
from service.experiments.reporting.timeline import describe_timeline
from service.experiments.reporting.views import (
    describe_change,
    describe_experiment,
    describe_logged_decision,
)
from service.store import log, rows
from service.store.backends.bulk import Bulk
from service.store.backends.database import Database
from service.store.loading import find, load, load_settings
from service.store.tables import experiments

View = dict[str, Any]

_PAGE_BYTES = 8 << 20
_SNAPSHOTS = rows.SNAPSHOTS.lookup()


def keys(database: Database) -> list[str]:
    query = select(experiments.c.key).where(experiments.c.key.is_not(None))
    with database.reading() as bulk:
        return list(bulk.connection.scalars(query.order_by(experiments.c.id)))


def get_experiment(database: Database, key: str) -> View:
    with database.reading() as bulk:
        head, catalogue = _catalogue(bulk, key)
    return describe_experiment(catalogue.settings, head.round)


def load_experiment(database: Database, key: str, *, segments: bool = False) -> Experiment:
    """For a report. The sums by segment can be most of it, so they are read only on request."""
    with database.reading() as bulk:
        experiment = load(bulk, key, without=() if segments else [SegmentTable.name]).experiment
        # Some figures depend on how long plays have waited, which the last write could not know.
        experiment.progress.clock = max(experiment.progress.clock, database.now(bulk))
    return experiment


def get_timeline(database: Database, key: str, arms: Sequence[str]) -> View:
    with database.reading() as bulk:
        loaded = load(bulk, key, without=[SegmentTable.name])
        found = map(rows.SNAPSHOTS.record, bulk.read(_SNAPSHOTS, [(loaded.id,)]))
    return describe_timeline(loaded.experiment, sorted(found), arms)


def list_decisions(database: Database, key: str, after: int, limit: int) -> View:
    with database.reading() as bulk:
        head, catalogue = _catalogue(bulk, key)
        limit = min(limit, 4 * log.rounds_per_page(catalogue.definition.plays))
        page = log.read_page(bulk, head, max(after, head.pruned_round), limit)
    found = page.decisions
    items = fitting_a_page(describe_logged_decision(catalogue, page, each) for each in found)
    last = found[len(items) - 1].round if items else head.round
    return {"items": items, "next_cursor": str(last) if last < head.round else None}


def get_decision(database: Database, key: str, decision_id: str) -> View:
    with database.reading() as bulk:
        head, catalogue = _catalogue(bulk, key)
        page = log.read_page(bulk, head, log.round_of(bulk, head, catalogue, decision_id) - 1, 1)
    for decision in page.decisions:
        own_id = catalogue.own_id(decision.round, decision.created_at)
        if decision_id == own_id or not catalogue.round_of(decision_id):
            return describe_logged_decision(catalogue, page, decision)
    raise Refusal(
        Cause.DECISION_NOT_FOUND,
        "This experiment made no decision with that id, or the decision has been pruned.",
    )


def subject_hashes(database: Database, key: str, subjects: Sequence[str]) -> View:
    with database.reading() as bulk:
        _, catalogue = _catalogue(bulk, key)
    return {"hashes": [catalogue.subject_hash(name) for name in subjects]}


def list_changes(database: Database, key: str, after: int, limit: int) -> View:
    with database.reading() as bulk:
        later = [each for each in log.read_changes(bulk, find(bulk, key).id) if each.number > after]
    cursor = str(later[limit - 1].number) if len(later) > limit else None
    return {"items": list(map(describe_change, later[:limit])), "next_cursor": cursor}


def fitting_a_page(views: Iterable[View]) -> list[orjson.Fragment]:
    """The first of them as JSON: a shorter page, rather than an enormous one."""
    items, size = [], 0
    for view in views:
        # As text, since orjson's bytes keep a buffer that is far larger than a small item.
        text = orjson.dumps(view).decode()
        items.append(orjson.Fragment(text))
        size += len(text)
        if size >= _PAGE_BYTES:
            break
    return items


def _catalogue(bulk: Bulk, key: str) -> tuple[Any, Catalogue]:
    head = find(bulk, key)
    return head, Catalogue(load_settings(bulk, [head.id])[head.id])
