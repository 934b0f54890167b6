"""Work that no request asks for. No failure of it goes unlogged, and none ends it for good."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import structlog

from service.experiments.refusals import Refusal

Task = Callable[[], Awaitable[None]]

_PAUSE_SECONDS = 1

failures = Counter[str]()
"""By task, since the process started."""


async def supervise(name: str, task: Task) -> None:
    """Runs a task that should never end, and starts it again if it does."""
    failures[name] += 0  # An alert on an increase needs the series to exist beforehand.
    while True:
        async with surviving_failure(name):
            await task()
            raise RuntimeError("a background task returned")


@asynccontextmanager
async def surviving_failure(task: str) -> AsyncIterator[None]:
    """Logs a failure and pauses. The task's next pass finds the same work again."""
    try:
        yield
    except Refusal:  # A full queue, a deleted experiment, or an outage that is already logged.
        await asyncio.sleep(_PAUSE_SECONDS)
    except Exception:
        failures[task] += 1
        structlog.get_logger().exception("background work failed", task=task)
        await asyncio.sleep(_PAUSE_SECONDS)
