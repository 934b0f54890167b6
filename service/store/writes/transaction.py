"""One transaction for many commands: lock their experiments, fetch, apply, and write."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import structlog
from sqlalchemy import exc

from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND
from service.experiments.refusals import no_such_experiment
from service.store.backends.bulk import Bulk, HeldWrites
from service.store.backends.database import SOLO_LANES, Database, Locks
from service.store.errors import OUTAGES, unavailable
from service.store.loading import Loaded, bring_up_to_date
from service.store.writes.cache import ExperimentCache
from service.store.writes.fetching import fetch_wanted
from service.store.writes.saving import Changes

# What experiments that share a transaction may cost each other. An item costs up to a few
# microseconds for each arm, on top of what it would cost with no arms.
_SHARED_COST = 300_000
_ITEM_COST_IN_ARMS = 50
_SHARED_LOADING_SECONDS = 0.1

_TRIES_OFF_THE_LOCK = 3

Work = Mapping[str, Sequence[Command[Any]]]


@dataclass(slots=True)
class Results:
    """Each command's answer or exception, by experiment. One that was busy is left out."""

    answers: dict[str, list[Any]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)


def apply_commands(
    bulk: Bulk, work: Work, locks: Locks, experiments: Mapping[str, Loaded]
) -> Results:
    units = {loaded.id: _begin(loaded.experiment, locks.now) for loaded in experiments.values()}
    steps = [
        (command, loaded.experiment, units[loaded.id])
        for key, loaded in experiments.items()
        for command in work[key]
    ]

    def fetch() -> None:
        for loaded in experiments.values():
            loaded.uploaded.supply(units[loaded.id])
        fetch_wanted(bulk, units)

    for command, experiment, unit in steps:
        command.want_keys(experiment, unit)
    fetch()
    for command, experiment, unit in steps:
        command.want_decisions(experiment, unit)
    fetch()
    for command, experiment, unit in steps:
        command.want_details(experiment, unit)
    fetch()

    results, changes = Results(), Changes()
    for key, loaded in experiments.items():
        unit = units[loaded.id]
        answers = results.answers[key] = []
        for _, alike in groupby(work[key], type):
            commands = list(alike)
            answers += commands[0].apply_together(commands, loaded.experiment, unit)
        if unit.changed:
            changes.add(loaded, unit)
            loaded.uploaded.keep(unit, loaded.experiment.bandit.plays)
        results.counts["decisions"] += len(unit.decisions.changed)
        if unit.counts:
            results.counts.update(unit.counts)
    changes.write(bulk)
    for key in work.keys() - experiments.keys() - locks.busy:
        results.answers[key] = [no_such_experiment(key) for _ in work[key]]
    return results


def _begin(experiment: Experiment, now: int) -> UnitOfWork:
    unit = UnitOfWork(experiment.advance_clock(now))
    if (set_back := experiment.progress.clock - unit.now) > 0:
        unit.changed = True
        key, seconds = experiment.definition.key, set_back / SECOND
        structlog.get_logger().warning("the clock was set back", experiment=key, seconds=seconds)
    return unit


class Transactions:
    """Runs work, on any thread. Two calls at once must be for different experiments.

    Work that is `solo` is for one experiment, and may wait and take its time. In a shared
    transaction, an experiment that is locked or would be slow is left out of the results.
    """

    def __init__(self, database: Database, cache: ExperimentCache) -> None:
        self.database = database
        self._cache = cache

    def run(self, work: Work, *, solo: bool, retry: bool = True) -> Results:
        committing = False
        try:
            if solo and not self.database.concurrent_writers:
                for _ in range(_TRIES_OFF_THE_LOCK):
                    if (results := self._run_off_the_lock(work)) is not None:
                        return results
            with self.database.writing() as bulk:
                bulk.hurry()
                locks = self.database.lock(bulk, list(work), wait=solo)
                if solo:
                    experiments = bring_up_to_date(bulk, locks.held, self._cache.take(locks.held))
                else:
                    experiments = self._load_the_quick(bulk, work, locks)
                    locks = replace(locks, busy=locks.busy | locks.held.keys() - experiments.keys())
                results = apply_commands(bulk, work, locks, experiments)
                committing = True
        except OUTAGES as error:
            if isinstance(error, exc.DBAPIError) and error.connection_invalidated:
                self._cache.clear()  # What comes back may be a restored backup.
                if retry and not committing:  # Most likely an idle connection from before that.
                    return self.run(work, solo=solo, retry=False)
            return failed(work, unavailable(error))
        except Exception as error:
            if committing or sum(map(len, work.values())) == 1:
                return failed(work, error)
            return self._run_apart(work, solo)
        self._cache.put(experiments)
        return results

    def _load_the_quick(self, bulk: Bulk, work: Work, locks: Locks) -> dict[str, Loaded]:
        cached = self._cache.take(locks.held)
        experiments = bring_up_to_date(bulk, {key: locks.held[key] for key in cached}, cached)
        # One load may take a second. Only a crowd of them, as after a restart, is worth that risk.
        missing = locks.held.keys() - cached.keys()
        give_up = time.monotonic() + _SHARED_LOADING_SECONDS
        for key in missing if len(missing) > SOLO_LANES else ():
            if time.monotonic() < give_up:
                experiments |= bring_up_to_date(bulk, {key: locks.held[key]}, {})
        room = _SHARED_COST
        for key, loaded in list(experiments.items()):
            items = sum(command.items for command in work[key])
            cost = items * (len(loaded.experiment.bandit.arms) + _ITEM_COST_IN_ARMS)
            if cost <= room:
                room -= cost
            else:
                self._cache.put({key: experiments.pop(key)})
        return experiments

    def _run_off_the_lock(self, work: Work) -> Results | None:
        """Where one lock covers all experiments, takes it only to store the finished rows.

        Returns None, having stored nothing, if the experiment was pruned or deleted meanwhile.
        """
        database, keys = self.database, list(work)
        with database.reading() as snapshot:
            before = database.lock(snapshot, keys, wait=True)
            experiments = bring_up_to_date(snapshot, before.held, self._cache.take(before.held))
            held = HeldWrites(snapshot.connection)
            results = apply_commands(held, work, before, experiments)
        with database.writing() as bulk:
            if database.lock(bulk, keys, wait=True).held != before.held:
                return None
            bulk.write(held.writes)
        self._cache.put(experiments)
        return results

    def _run_apart(self, work: Work, solo: bool) -> Results:
        """After a fault of our own, so that only the request that meets it fails."""
        results = Results()
        for key, commands in work.items():
            for index, command in enumerate(commands):
                alone = self.run({key: [command]}, solo=solo or index > 0)
                if key not in alone.answers:
                    break
                results.answers.setdefault(key, []).extend(alone.answers[key])
                results.counts += alone.counts
        return results


def failed(work: Work, error: Exception) -> Results:
    return Results({key: [error] * len(commands) for key, commands in work.items()})
