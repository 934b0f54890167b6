"""Pruning every experiment's log on a schedule, by one replica at a time."""

import asyncio
import time
from collections import Counter

import structlog
from sqlalchemy import select, update

from service.experiments.records import SECOND
from service.store import pruning, queries
from service.store.backends.database import Database
from service.store.background import surviving_failure
from service.store.store import Store
from service.store.team_tables import shared_state

_LONGEST_INTERVAL = 3600
_LEASE_SECONDS = 60
_REST = 3  # As a multiple of the time that a piece took, during which it may have held a lock.
_LONGEST_REST_SECONDS = 5


class Retention:
    """The shared row says when a pass is due. A replica takes the pass by moving that time on.

    It keeps moving it while it works, so if it dies another takes over within a minute.
    """

    def __init__(self, store: Store, seconds: float) -> None:
        self._store = store
        self._seconds = seconds
        self._interval = min(max(seconds / 10, 1), _LONGEST_INTERVAL)
        self._held: int | None = None  # The time that this replica last wrote.
        self._renewed_at = 0.0

    async def run(self) -> None:
        while True:
            self._held = await self._store.read(_due)
            if await self._postpone(_LEASE_SECONDS):
                await self._prune_all()
                await self._postpone(self._interval)
            await asyncio.sleep(min(self._interval, _LEASE_SECONDS))

    async def _prune_all(self) -> None:
        for key in await self._store.read(queries.keys):
            total, done = Counter[str](), False
            async with surviving_failure("retention"):
                while not done and await self._holds_the_lease():
                    started = time.monotonic()
                    pruned, done = await self._store.write(pruning.prune_piece, key, self._seconds)
                    total += pruned
                    took = time.monotonic() - started
                    await asyncio.sleep(min(_REST * took, _LONGEST_REST_SECONDS))
            if total:
                structlog.get_logger().info("pruned", experiment=key, **total)

    async def _holds_the_lease(self) -> bool:
        if time.monotonic() - self._renewed_at > _LEASE_SECONDS / 3:
            await self._postpone(_LEASE_SECONDS)
        return self._held is not None

    async def _postpone(self, seconds: float) -> bool:
        if self._held is not None:
            self._renewed_at = time.monotonic()
            self._held = await self._store.write(_move, self._held, seconds)
        return self._held is not None


def _due(database: Database) -> int | None:
    with database.reading() as bulk:
        due_at: int = bulk.connection.execute(select(shared_state.c.pruning_due_at)).scalar_one()
        wait = due_at - database.now(bulk)
    # Further off than any replica sets it, the clock has been set back.
    return None if 0 < wait <= _LONGEST_INTERVAL * SECOND else due_at


def _move(database: Database, known: int, seconds: float) -> int | None:
    """The new time, or None if another replica has moved it since it was `known`."""
    with database.writing() as bulk:
        due_at = database.now(bulk) + round(seconds * SECOND)
        change = update(shared_state).where(shared_state.c.pruning_due_at == known)
        moved = bulk.connection.execute(change.values(pruning_due_at=due_at)).rowcount
    return due_at if moved else None
