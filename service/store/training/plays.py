"""Reads an experiment's rewarded plays for training, from the newest back."""

import math
from collections.abc import Iterator

import orjson

from service.core.policies.contextual.sample import MOST_ROWS, Play, Sample
from service.experiments.experiment import Experiment
from service.experiments.log_page import LogPage
from service.store import loading, log
from service.store.backends.database import Database

_MOST_PLAYS_READ = 10 * MOST_ROWS  # However few of them have a reward.


def newest_pages(database: Database, experiment: Experiment) -> Iterator[Sample]:
    """Each page is a transaction of its own, so that none holds up the database's cleaning."""
    bandit, key = experiment.bandit, experiment.definition.key
    end, oldest = bandit.round, max(0, bandit.round - _MOST_PLAYS_READ // bandit.plays)
    while end > oldest:
        with database.reading() as bulk:
            head = loading.find(bulk, key)
            oldest = max(oldest, head.pruned_round)
            start = max(oldest, end - log.page_size(head, bandit.plays))
            page = log.read_page(bulk, head, start, max(end - start, 0))
        yield Sample.of(list(_plays(experiment, page)))
        end = start
    yield from _imported_pages(database, experiment)


def _plays(experiment: Experiment, page: LogPage) -> Iterator[Play]:
    score = experiment.outcomes.score
    for decision in page.decisions:
        context = None
        chances = decision.propensities if decision.source == "policy" else None
        for slot, (state, value) in page.closed_plays(experiment, decision):
            if value is not None:
                context = context or orjson.loads(page.contexts.get(decision.round, "{}"))
                chance = chances[slot] if chances else math.nan
                yield Play(
                    decision.round, context, decision.arms[slot], score(state, value), chance
                )


def _imported_pages(database: Database, experiment: Experiment) -> Iterator[Sample]:
    """Imported plays have no context, but still tell how good each arm is."""
    score = experiment.outcomes.score
    for end in range(experiment.progress.imported, 0, -log.PAGE_PLAYS):
        with database.reading() as bulk:
            id_ = loading.find(bulk, experiment.definition.key).id
            records = log.read_history(bulk, id_, max(0, end - log.PAGE_PLAYS))
        plays = [
            Play(record.round, {}, record.arm, score(record.state, record.value), math.nan)
            for record in records
            if record.number <= end
        ]
        yield Sample.of(plays)
