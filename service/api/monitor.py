"""Keeping each experiment's summary up to date, so that nobody need ask for its report."""

import asyncio
import time
from collections import Counter

from service.store import summaries
from service.store.store import Store
from service.store.writes.sweeper import surviving_failure

_LOOK_SECONDS = 1.0
_SHARE_OF_A_CORE = 0.03
_BURST_CPU_SECONDS = 1.0


class Monitor:
    """Every replica runs one. It rests enough to leave nearly all of a busy process to requests."""

    def __init__(self, store: Store, *, notify: bool) -> None:
        self.verdicts, self.checks = Counter[str](), Counter[str]()  # Of experiments, by name.
        self._store = store
        self._notify = notify
        self._rested_at = 0.0

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            async with surviving_failure():
                for key in await self._store.read(summaries.outdated):
                    async with surviving_failure():
                        await self._revise(key)
                self.verdicts, checks = await self._store.read(summaries.census)
                # A check that has cleared stays at 0, so that an alert on it resolves.
                self.checks = Counter({name: checks[name] for name in {*self.checks, *checks}})

    async def _revise(self, key: str) -> None:
        revision = await self._store.read(summaries.revise, key)
        await self._store.write(summaries.save, revision, notify=self._notify)
        now = time.monotonic()
        self._rested_at = max(self._rested_at, now) + revision.cpu_seconds / _SHARE_OF_A_CORE
        await asyncio.sleep(self._rested_at - now - _BURST_CPU_SECONDS / _SHARE_OF_A_CORE)
