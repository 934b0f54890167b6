"""Finds experiments whose next model is due, and has it trained under a lease.

Every replica does this. The lease lasts seconds and is renewed while the training runs, so when
a replica dies another soon starts again from the log.
"""

import asyncio
from collections.abc import Awaitable, Callable
from uuid import uuid4

import structlog
from sqlalchemy import select

from service.core.policies.contextual.models import LONGEST_HOLD
from service.experiments.commands.training import (
    LEASE_SECONDS,
    ClaimTraining,
    GiveUpTraining,
    PublishModel,
    RenewTraining,
)
from service.store.backends.database import Database
from service.store.background import surviving_failure
from service.store.tables import experiments
from service.store.training.process import TrainingFailed, TrainingProcess
from service.store.writes.writer import Writer

_BUSY_POLL_SECONDS, _IDLE_POLL_SECONDS = 0.1, 0.5


def needing_training(database: Database) -> list[str]:
    with database.reading() as bulk:
        now, train_at = database.now(bulk), experiments.c.train_at
        due = (train_at <= now) | (train_at > now + LONGEST_HOLD)
        return list(bulk.connection.scalars(select(experiments.c.key).where(due)))


class Scheduler:
    def __init__(self, writer: Writer, url: str, find: Callable[[], Awaitable[list[str]]]) -> None:
        self._writer, self._find = writer, find
        self._process = TrainingProcess(url)
        self._work_is_coming = asyncio.Event()

    def expect_work(self) -> None:
        """Starts the process early, since that takes longer than the first trainings."""
        self._work_is_coming.set()

    async def run(self) -> None:
        try:
            while True:
                async with surviving_failure("training"):
                    await self._wait()
                    for key in await self._find():
                        async with surviving_failure("training"):
                            await self._train(key)
        finally:
            await self._process.stop()

    async def _wait(self) -> None:
        try:
            is_busy = self._process.is_running
            async with asyncio.timeout(_BUSY_POLL_SECONDS if is_busy else _IDLE_POLL_SECONDS):
                await self._work_is_coming.wait()
        except TimeoutError:
            await self._process.stop_if_idle()
        else:
            self._work_is_coming.clear()
            await self._process.start()

    async def _train(self, key: str) -> None:
        holder, submit = uuid4().hex, self._writer.submit
        if not await submit(key, ClaimTraining(holder)):
            return
        training = asyncio.create_task(self._process.train(key))
        try:
            while not (await asyncio.wait([training], timeout=LEASE_SECONDS / 3))[0]:
                if not await submit(key, RenewTraining(holder)):
                    return
            await submit(key, PublishModel(holder, training.result()))
        except TrainingFailed as failure:
            if await submit(key, GiveUpTraining(holder)):
                structlog.get_logger().error("training failed", experiment=key, cause=str(failure))
        finally:
            training.cancel()
            await asyncio.gather(training, return_exceptions=True)
