"""Each experiment's stored summary, and the notifications that its changes call for."""

import secrets
import time
from collections import Counter
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson
from sqlalchemy import exc, func, insert, select, true, update

from service.core.statistics.metrics import SegmentTable
from service.experiments.commands.guarding import guardrails_need_enforcing
from service.experiments.records import SECOND
from service.experiments.reporting.metrics import Scorecard
from service.experiments.reporting.summary import Summary, describe_news, summarise
from service.store import rows
from service.store.backends.database import Database
from service.store.loading import load
from service.store.tables import experiments, notifications, summaries

_LEAST_AGE, _LEAST_URGENT_AGE = 2 * SECOND, SECOND
_AT_A_TIME = 50

WITH_SUMMARY = experiments.outerjoin(summaries, summaries.c.experiment_id == experiments.c.id)


@dataclass(frozen=True, slots=True)
class Revision:
    """A new summary, to replace the one of `earlier_version` unless another replica was first."""

    id: int
    version: int
    earlier_version: int | None
    summary: Summary
    news: dict[str, Any] | None
    is_guarded: bool
    needs_enforcing: bool
    now: int
    cpu_seconds: float


def read_summary(text: str | None) -> Summary:
    return Summary(**orjson.loads(text or "{}"))


def outdated(database: Database, skipping: Set[str], *, urgent: bool) -> list[str]:
    """Experiments with data that have changed since their summary, the longest waiting first.

    Those are urgent that have a guardrail, or may have got one since their last summary.
    """
    made_at, version = func.coalesce(summaries.c.made_at, 0), summaries.c.version
    is_urgent = summaries.c.guarded | (func.coalesce(version, -1) < experiments.c.settings_version)
    with database.reading() as bulk:
        query = select(experiments.c.key).select_from(WITH_SUMMARY)
        query = query.where(
            experiments.c.key.is_not(None),
            experiments.c.round + experiments.c.imported > 0,
            version.is_distinct_from(experiments.c.version),
            is_urgent.is_(true()) if urgent else is_urgent.is_not(true()),
            # The clock may have gone back.
            func.abs(made_at - database.now(bulk)) > (_LEAST_URGENT_AGE if urgent else _LEAST_AGE),
        )
        found = bulk.connection.scalars(query.order_by(made_at).limit(_AT_A_TIME + len(skipping)))
        return [key for key in found if key not in skipping]


def revise(database: Database, key: str) -> Revision:
    started = time.thread_time()
    with database.reading() as bulk:
        loaded, now = load(bulk, key, without=[SegmentTable.name]), database.now(bulk)
        query = select(summaries.c.version, summaries.c.summary)
        stored = bulk.connection.execute(
            query.where(summaries.c.experiment_id == loaded.id)
        ).first()
    version, text = stored or (None, None)
    experiment, earlier = loaded.experiment, read_summary(text)
    scorecard = Scorecard(experiment)
    summary = summarise(experiment, now, scorecard)
    news = (
        describe_news(experiment, summary, earlier, now) if summary.is_news_after(earlier) else None
    )
    return Revision(
        *(loaded.id, loaded.version.number, version, summary, news),
        is_guarded=bool(scorecard.guardrails),
        needs_enforcing=guardrails_need_enforcing(experiment, scorecard),
        now=now,
        cpu_seconds=time.thread_time() - started,
    )


def save(database: Database, revision: Revision, *, notify: bool) -> None:
    """Of replicas that revise at once, one succeeds, so each change is queued exactly once."""
    summary, id_ = revision.summary, revision.id
    values = {
        "version": revision.version,
        "made_at": revision.now,
        "state": summary.state,
        "check_names": " ".join(summary.check_names),
        "alarming": summary.is_alarming,
        "guarded": revision.is_guarded,
        "summary": rows.to_json(summary),
    }
    unchanged = summaries.c.experiment_id == id_, summaries.c.version == revision.earlier_version
    # The error means that another replica made the first summary, or the experiment is gone.
    with suppress(exc.IntegrityError), database.writing() as bulk:
        if revision.earlier_version is None:
            bulk.connection.execute(insert(summaries).values(experiment_id=id_, **values))
        elif not bulk.connection.execute(
            update(summaries).where(*unchanged).values(values)
        ).rowcount:
            return
        if notify and revision.news is not None:
            bulk.connection.execute(
                insert(notifications).values(
                    experiment_id=id_,
                    created_at=revision.now,
                    id=f"msg_{secrets.token_hex(12)}",
                    body=rows.to_json(revision.news),
                    attempts=0,
                    due_at=revision.now,
                )
            )


def census(database: Database) -> tuple[Counter[str], Counter[str]]:
    """How many experiments with a summary have each verdict, and each check."""
    kind = summaries.c.state, summaries.c.check_names
    query = select(*kind, func.count()).select_from(WITH_SUMMARY).group_by(*kind)
    query = query.where(experiments.c.key.is_not(None), summaries.c.state.is_not(None))
    verdicts, checks = Counter[str](), Counter[str]()
    with database.reading() as bulk:
        for state, names, count in bulk.connection.execute(query):
            verdicts[state] += count
            checks.update(dict.fromkeys(names.split(), count))
    return verdicts, checks
