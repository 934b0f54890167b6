"""Keeping summaries up to date and acting on guardrails, with nobody asking for a report."""

import asyncio
import time
from collections import Counter

from service.experiments.commands.guarding import EnforceGuardrails
from service.experiments.refusals import Refusal
from service.store import summaries
from service.store.background import Task, surviving_failure
from service.store.store import Store

_LOOK_SECONDS, _URGENT_LOOK_SECONDS = 1.0, 0.5
_LONGEST_REST, _LONGEST_URGENT_REST = 40, 3  # As multiples of the work before it.
_BUSY_SHARE = 0.25
_SKIPPING_SECONDS = 60


class Monitor:
    """Every replica runs one. It rests enough to leave most of a busy process to requests.

    Experiments with guardrails have a loop of their own, which rests less and waits for no other.
    """

    def __init__(self, store: Store, *, notify: bool) -> None:
        self.verdicts, self.checks = Counter[str](), Counter[str]()  # Of experiments, by name.
        self.tasks: dict[str, Task] = {"summaries": self._summarise, "guardrails": self._guard}
        self._store = store
        self._notify = notify
        self._skipping: set[str] = set()

    async def _summarise(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            await self._revise_outdated("summaries", urgent=False)
            self.verdicts, checks = await self._store.read(summaries.census)
            # A check that has cleared stays at 0, so that an alert on it resolves.
            self.checks = Counter({name: checks[name] for name in {*self.checks, *checks}})

    async def _guard(self) -> None:
        while True:
            await asyncio.sleep(_URGENT_LOOK_SECONDS)
            await self._revise_outdated("guardrails", urgent=True)

    async def _revise_outdated(self, task: str, *, urgent: bool) -> None:
        for key in await self._store.read(summaries.outdated, {*self._skipping}, urgent=urgent):
            async with surviving_failure(task):
                worked = await self._revise(key)
                await _rest(worked, _LONGEST_URGENT_REST if urgent else _LONGEST_REST)

    async def _revise(self, key: str) -> float:
        """Returns the CPU time that it took."""
        try:
            revision = await self._store.read(summaries.revise, key)
        except Exception as error:
            if not isinstance(error, Refusal):
                self._skip_for_a_while(key)
            raise
        # After a change the summary is outdated again, and the next one tells of it.
        if revision.needs_enforcing and await self._store.writer.submit(key, EnforceGuardrails()):
            return revision.cpu_seconds
        await self._store.write(summaries.save, revision, notify=self._notify)
        return revision.cpu_seconds

    def _skip_for_a_while(self, key: str) -> None:
        """A damaged experiment gets no summary, and so would always be first in line."""
        self._skipping.add(key)
        asyncio.get_running_loop().call_later(_SKIPPING_SECONDS, self._skipping.discard, key)


async def _rest(worked: float, most_times: int) -> None:
    """For as long as it worked, and again while the process is busy with other things."""
    for _ in range(most_times):
        started, used = time.monotonic(), time.process_time()
        await asyncio.sleep(worked)
        if time.process_time() - used < _BUSY_SHARE * (time.monotonic() - started):
            return
