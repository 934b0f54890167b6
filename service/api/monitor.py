"""Keeping each experiment's summary up to date, so that nobody need ask for its report."""

import asyncio
import time
from collections import Counter

from service.store import summaries
from service.store.background import surviving_failure
from service.store.store import Store

_LOOK_SECONDS = 1.0
_LONGEST_REST = 40  # As a multiple of the work before it.
_BUSY_SHARE = 0.25


class Monitor:
    """Every replica runs one. It rests enough to leave nearly all of a busy process to requests."""

    def __init__(self, store: Store, *, notify: bool) -> None:
        self.verdicts, self.checks = Counter[str](), Counter[str]()  # Of experiments, by name.
        self._store = store
        self._notify = notify

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            async with surviving_failure("summaries"):
                for key in await self._store.read(summaries.outdated):
                    async with surviving_failure("summaries"):
                        await self._revise(key)
                self.verdicts, checks = await self._store.read(summaries.census)
                # A check that has cleared stays at 0, so that an alert on it resolves.
                self.checks = Counter({name: checks[name] for name in {*self.checks, *checks}})

    async def _revise(self, key: str) -> None:
        revision = await self._store.read(summaries.revise, key)
        await self._store.write(summaries.save, revision, notify=self._notify)
        await _rest(revision.cpu_seconds)


async def _rest(worked: float) -> None:
    """For as long as it worked, and again while the process is busy with other things."""
    for _ in range(_LONGEST_REST):
        started, used = time.monotonic(), time.process_time()
        await asyncio.sleep(worked)
        if time.process_time() - used < _BUSY_SHARE * (time.monotonic() - started):
            return
