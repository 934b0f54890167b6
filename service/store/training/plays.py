"""Reads an experiment's plays for training, from the newest back."""

import math
from collections.abc import Iterator

import orjson

from service.core.policies.contextual.sample import MOST_ROWS, Play, Sample
from service.experiments.experiment import Experiment
from service.experiments.log_page import LogPage
from service.experiments.records import DecisionRecord, HistoryRecord
from service.store import loading, log
from service.store.backends.database import Database

_MOST_PLAYS_READ = 10 * MOST_ROWS  # However few of them have a value.


def newest_pages(
    database: Database, experiment: Experiment, metric: str | None = None
) -> Iterator[Sample]:
    """The plays that have a reward or, if `metric` is given, a value under that name.

    Each page is a transaction of its own, so that none holds up the database's cleaning.
    """
    bandit, key = experiment.bandit, experiment.definition.key
    end, oldest = bandit.round, max(0, bandit.round - _MOST_PLAYS_READ // bandit.plays)
    while end > oldest:
        with database.reading() as bulk:
            head = loading.find(bulk, key)
            if end <= (oldest := max(oldest, head.pruned_round)):
                break
            start = max(oldest, end - log.rounds_per_page(bandit.plays))
            page = log.read_page(bulk, head, start, end - start, from_end=True)
        plays = [play for made in page.decisions for play in _plays(experiment, page, made, metric)]
        yield Sample.of(plays, bandit.secret)
        end = page.rounds.start - 1
    end = experiment.progress.imported
    while end:
        with database.reading() as bulk:
            id_, start = loading.find(bulk, key).id, max(0, end - log.PAGE_PLAYS)
            records = log.read_history(bulk, id_, start, end - start, from_end=True)
        plays = [play for record in records if (play := _imported(experiment, record, metric))]
        yield Sample.of(plays, bandit.secret)
        end = records[0].number - 1 if records else 0


def _plays(
    experiment: Experiment, page: LogPage, decision: DecisionRecord, metric: str | None
) -> Iterator[Play]:
    values, round_ = {}, decision.round
    if metric is None:
        for slot, (state, value) in page.closed_plays(experiment, decision):
            if value is not None:
                values[slot] = experiment.outcomes.score(state, value)
    else:
        for slot, arm in enumerate(decision.arms):
            if (record := page.metrics.get((arm, round_))) and (tally := record.get(metric)):
                values[slot] = max(tally.total, 0.0)
    context = orjson.loads(page.contexts.get(round_, "{}")) if values else {}
    chances = decision.propensities if decision.source == "policy" else None
    for slot, value in values.items():
        chance = chances[slot] if chances else math.nan
        yield Play(round_, context, decision.arms[slot], value, chance)


def _imported(experiment: Experiment, record: HistoryRecord, metric: str | None) -> Play | None:
    if metric is None:
        value = experiment.outcomes.score(record.state, record.value)
    elif metric in (record.metrics or {}):
        value = max((record.metrics or {})[metric], 0.0)
    else:
        return None
    return Play(record.round, orjson.loads(record.context or "{}"), record.arm, value, math.nan)
