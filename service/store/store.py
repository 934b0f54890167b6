"""The store as the API sees it: asynchronous, bounded, and refusing rather than hanging."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import exc

from service.experiments.experiment import Experiment, Settings
from service.experiments.refusals import Cause, Refusal
from service.experiments.schemas.definition import Definition
from service.store import access_keys, lifecycle
from service.store.access_keys import AccessKey
from service.store.backends.database import (
    JOB_THREADS,
    READERS,
    SHARED_LANES,
    SOLO_LANES,
    Database,
)
from service.store.background import Task, supervise
from service.store.errors import OUTAGES, unavailable
from service.store.training.scheduler import Scheduler, needing_training
from service.store.writes.cache import DEFAULT_MEGABYTES, ExperimentCache
from service.store.writes.sweeper import Sweeper
from service.store.writes.transaction import Transactions
from service.store.writes.writer import PATIENCE_SECONDS, Writer

_TICK_SECONDS = 0.2
_SILENCE_WHEN_STOPPING_SECONDS = 1.0
_MOST_WAITING_JOBS = 256
_BUILDING_SECONDS = 60
_JOB_SECONDS = 2 * PATIENCE_SECONDS

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Threads:
    """A thread pool with a limit on what may wait for it, and on how long."""

    def __init__(self, count: int, name: str) -> None:
        self.executor = ThreadPoolExecutor(count, thread_name_prefix=name)
        self._waiting = 0

    async def run(self, job: Callable[[], Result], seconds: float = _JOB_SECONDS) -> Result:
        if self._waiting >= _MOST_WAITING_JOBS:
            raise Refusal(Cause.OVERLOADED, "Too many requests are waiting. Retry soon.")
        self._waiting += 1
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.get_running_loop().run_in_executor(self.executor, job)
        except TimeoutError:
            raise unavailable(TimeoutError(f"no answer in {seconds:g} s")) from None
        except OUTAGES as error:
            raise unavailable(error) from None
        finally:
            self._waiting -= 1


class Store:
    def __init__(self, database: Database, cache_megabytes: int = DEFAULT_MEGABYTES) -> None:
        self._database = database
        self._readers = _Threads(READERS - 2, "reader")
        # Apart from the readers, so that slow reports delay neither windows, readiness nor keys.
        self._prober = _Threads(1, "prober")
        self._key_reader = _Threads(1, "keys")
        self._builders = _Threads(1, "builder")
        self._writers = _Threads(JOB_THREADS if database.concurrent_writers else 1, "writer")
        self._lanes = _Threads(SHARED_LANES + SOLO_LANES, "lane")
        self._longest_silence = math.inf
        transactions = Transactions(database, ExperimentCache(cache_megabytes))
        self.writer = Writer(transactions, self._lanes.executor)
        self._scheduler = Scheduler(self.writer, database.url, partial(self.read, needing_training))

    async def read(
        self,
        query: Callable[Concatenate[Database, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        return await self._readers.run(partial(query, self._database, *args, **kwargs))

    async def write(
        self,
        job: Callable[Concatenate[Database, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Runs a job that has a transaction of its own. Commands go to `writer` instead."""
        return await self._writers.run(partial(job, self._database, *args, **kwargs))

    async def probe(self, query: Callable[[Database], Result]) -> Result:
        return await self._prober.run(partial(query, self._database), PATIENCE_SECONDS)

    async def read_keys(self, known_version: int | None) -> tuple[int, list[AccessKey] | None]:
        return await self._key_reader.run(partial(access_keys.read, self._database, known_version))

    async def build(self, job: Callable[[], Result]) -> Result:
        """Runs a job that builds a model, which can take a second, behind others of its kind."""
        return await self._builders.run(job, _BUILDING_SECONDS)

    async def create(self, definition: Definition, by: str | None) -> tuple[dict[str, Any], bool]:
        """The experiment, and whether it is new."""
        while True:
            if found := await self.read(lifecycle.created_before, definition):
                return found, False
            experiment = await self.build(lambda: Experiment.new(Settings.new(definition)))
            if experiment.models():
                self._scheduler.expect_work()
            with suppress(exc.IntegrityError):  # Another request took the key just now.
                return await self.write(lifecycle.create, experiment, by), True

    @asynccontextmanager
    async def running(self, **others: Task) -> AsyncIterator[None]:
        """Closes windows, purges deleted logs, times requests out and runs `others`, meanwhile."""
        sweeper = Sweeper(
            self.writer,
            find=partial(self.probe, lifecycle.needing_attention),
            purge=partial(self.write, lifecycle.purge),
        )
        named = {"windows": sweeper.run, "training": self._scheduler.run, **others}
        tasks = [asyncio.create_task(supervise(name, task)) for name, task in named.items()]
        watch = asyncio.create_task(supervise("timeouts", self._watch_the_time))
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._longest_silence = _SILENCE_WHEN_STOPPING_SECONDS
            for each in (
                self._readers,
                self._prober,
                self._key_reader,
                self._builders,
                self._writers,
            ):
                await asyncio.to_thread(each.executor.shutdown, cancel_futures=True)
            while self.writer.is_busy:
                await asyncio.sleep(0.01)
            self._lanes.executor.shutdown()
            watch.cancel()

    async def _watch_the_time(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self.writer.expire()
            self._database.cut_silent_connections(self._longest_silence)
