"""Work that no request asks for: closing reward windows and purging deleted logs.

Every replica sweeps. The work goes in small pieces that take turns with requests.
"""

import asyncio
from collections.abc import Awaitable, Callable

from service.experiments.commands.closing import CloseWindows
from service.store.background import surviving_failure
from service.store.writes.writer import Writer

SWEEP_SECONDS = 0.2

# Most experiments have a few plays due, and share a transaction. A backlog goes in larger pieces.
_FEW_PLAYS, _EXPERIMENTS_AT_A_TIME = 100, 40
_MANY_PLAYS, _BACKLOGS_AT_A_TIME = 1_500, 2


class Sweeper:
    def __init__(
        self,
        writer: Writer,
        find: Callable[[], Awaitable[list[str | None]]],
        purge: Callable[[], Awaitable[bool]],
    ) -> None:
        self._writer = writer
        self._find = find
        self._purge = purge
        self._in_hand: set[str | None] = set()
        self._experiments = asyncio.Semaphore(_EXPERIMENTS_AT_A_TIME)
        self._backlogs = asyncio.Semaphore(_BACKLOGS_AT_A_TIME)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(SWEEP_SECONDS)
                async with surviving_failure("windows"):
                    for key in set(await self._find()) - self._in_hand:
                        self._in_hand.add(key)
                        tasks.create_task(self._work_off(key))

    async def _work_off(self, key: str | None) -> None:
        async with surviving_failure("purge" if key is None else "windows"):
            if key is None:
                while await self._purge():
                    pass
            else:
                await self._close_windows(key)
        self._in_hand.remove(key)

    async def _close_windows(self, key: str) -> None:
        async with self._experiments:
            more = await self._writer.submit(key, CloseWindows(_FEW_PLAYS))
        while more:
            async with self._backlogs:
                more = await self._writer.submit(key, CloseWindows(_MANY_PLAYS))
