"""One transaction for many requests, to many experiments."""

from sqlalchemy import exc

from service.store.backends.database import Database
from service.store.errors import OUTAGES, unavailable
from service.store.loading import bring_up_to_date
from service.store.writes.applying import Results, Work, apply_commands
from service.store.writes.cache import ExperimentCache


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
                experiments = bring_up_to_date(bulk, locks.held, self._cache.take(locks.held))
                results = apply_commands(bulk, work, locks, experiments)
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
