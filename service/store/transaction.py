"""One transaction for many requests, to many experiments."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import exc

from service.experiments.ledger import Command, Ledger
from service.experiments.refusals import Refusal, no_such_experiment
from service.store.bulk import Bulk
from service.store.cache import ExperimentCache
from service.store.database import Database, Locks
from service.store.errors import OUTAGES, unavailable
from service.store.fetching import fetch_decisions, fetch_details
from service.store.loading import Loaded, refresh
from service.store.saving import Changes

Work = Mapping[str, Sequence[Command[Any]]]


@dataclass(slots=True)
class Results:
    """Each command's answer or exception, by experiment. One that was busy is left out."""

    answers: dict[str, list[Any]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)


class Transactions:
    """Runs work, on any thread. Two calls at once must be for different experiments."""

    def __init__(self, database: Database, cache: ExperimentCache) -> None:
        self.concurrent = database.concurrent_writers
        self._database = database
        self._cache = cache

    def run(self, work: Work, *, wait: bool, retry: bool = True) -> Results:
        committing = False
        try:
            with self._database.writing() as bulk:
                locks = self._database.lock(bulk, list(work), wait=wait)
                experiments = self._current(bulk, locks)
                results = _apply(bulk, work, locks, experiments)
                committing = True
        except OUTAGES as error:
            if isinstance(error, exc.DBAPIError) and error.connection_invalidated:
                self._cache.clear()  # What comes back may be a restored backup.
                if retry and not committing:  # Most likely an idle connection from before that.
                    return self.run(work, wait=wait, retry=False)
            return _failed(work, unavailable(error))
        except Exception as error:
            if committing or sum(map(len, work.values())) == 1:
                return _failed(work, error)
            return self._run_apart(work, wait)
        self._cache.put(experiments)
        return results

    def _current(self, bulk: Bulk, locks: Locks) -> dict[str, Loaded]:
        cached = self._cache.take(locks.held)
        current: dict[str, Loaded] = {}
        stale: dict[int, Loaded | None] = {}
        for key, (id_, version) in locks.held.items():
            entry = cached.get(key)
            if entry is None or entry.id != id_ or entry.version > version:
                stale[id_] = None
            elif entry.version < version:
                stale[id_] = entry
            else:
                current[key] = entry
        for entry in refresh(bulk, stale).values() if stale else ():
            current[entry.experiment.definition.key] = entry
        return current

    def _run_apart(self, work: Work, wait: bool) -> Results:
        """After a fault of our own, so that only the request that meets it fails."""
        results = Results()
        for key, commands in work.items():
            for index, command in enumerate(commands):
                alone = self.run({key: [command]}, wait=wait or index > 0)
                if key not in alone.answers:
                    break
                results.answers.setdefault(key, []).extend(alone.answers[key])
                results.counts += alone.counts
        return results


def _failed(work: Work, error: Exception) -> Results:
    return Results({key: [error] * len(commands) for key, commands in work.items()})


def _apply(bulk: Bulk, work: Work, locks: Locks, experiments: Mapping[str, Loaded]) -> Results:
    ledgers = {
        loaded.id: Ledger(max(locks.now, loaded.experiment.progress.clock))
        for loaded in experiments.values()
    }
    steps = [
        (command, loaded.experiment, ledgers[loaded.id])
        for key, loaded in experiments.items()
        for command in work[key]
    ]
    for command, experiment, ledger in steps:
        command.want_decisions(experiment, ledger)
    fetch_decisions(bulk, ledgers)
    for command, experiment, ledger in steps:
        command.want_details(experiment, ledger)
    fetch_details(bulk, ledgers)

    results, changes = Results(), Changes()
    for key, loaded in experiments.items():
        ledger = ledgers[loaded.id]
        answers = results.answers[key] = []
        for command in work[key]:
            try:
                answers.append(command.apply(loaded.experiment, ledger))
            except Refusal as refusal:
                answers.append(refusal.with_traceback(None))
        if ledger.changed:
            changes.add(loaded, ledger)
        results.counts["decisions"] += len(ledger.new_decisions)
        if ledger.counts:
            results.counts.update(ledger.counts)
    changes.write(bulk)
    for key in work.keys() - experiments.keys() - locks.busy:
        results.answers[key] = [no_such_experiment(key) for _ in work[key]]
    return results
