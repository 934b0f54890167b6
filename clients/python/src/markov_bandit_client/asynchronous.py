"""The client for asyncio. Tasks of one event loop may share it."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self

import httpx

from markov_bandit_client.attempts import Known, Plan, T, run_async
from markov_bandit_client.connection import Connection
from markov_bandit_client.errors import Unavailable
from markov_bandit_client.fallback import Fallback
from markov_bandit_client.local.settings import Local, LocalStatus
from markov_bandit_client.management import ExportFormat
from markov_bandit_client.operations import Operations

P = ParamSpec("P")


class AsyncClient(Connection[httpx.AsyncClient]):
    """A connection to a markov-bandit service, whose calls are awaited."""

    _http_class = httpx.AsyncClient
    _transport_class = httpx.AsyncHTTPTransport

    def experiment(
        self, key: str, *, fallback: Fallback | None = None, local: Local | bool = False
    ) -> "AsyncExperiment":
        """A handle on an experiment, which need not exist yet. Sends nothing.

        With `local`, it decides in this process, and uploads in the background.
        """
        return AsyncExperiment(self, self._operations(key, fallback, local))

    async def aclose(self) -> None:
        """Sends what local experiments have queued, and releases the connections."""
        if self._deciders:
            await asyncio.to_thread(self._close_deciders)
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def _run(self, plan: Plan[T]) -> T:
        if isinstance(plan, Known):
            return plan.result
        return await run_async(plan, self._http, self._timeout, self._deadline)


def _awaited(
    operation: Callable[Concatenate[Operations, P], Plan[T]],
) -> Callable[Concatenate["AsyncExperiment", P], Coroutine[Any, Any, T]]:
    @functools.wraps(operation)
    async def method(self: "AsyncExperiment", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._client._run(operation(self._operations, *args, **kwargs))

    return method


class AsyncExperiment:
    """One experiment, from `AsyncClient.experiment`."""

    def __init__(self, client: AsyncClient, operations: Operations) -> None:
        self._client = client
        self._operations = operations

    create = _awaited(Operations.create)
    decide = _awaited(Operations.decide)
    decide_batch = _awaited(Operations.decide_batch)
    reward = _awaited(Operations.reward)
    reward_many = _awaited(Operations.reward_many)
    event = _awaited(Operations.event)
    events = _awaited(Operations.events)
    add_history = _awaited(Operations.add_history)
    report = _awaited(Operations.report)
    read = _awaited(Operations.read)
    update = _awaited(Operations.update)
    add_arms = _awaited(Operations.add_arms)
    retire_arms = _awaited(Operations.retire_arms)
    restore_arms = _awaited(Operations.restore_arms)
    forget = _awaited(Operations.forget)
    delete = _awaited(Operations.delete)

    async def export(
        self, format: ExportFormat = "csv", *, after_round: int | None = None
    ) -> AsyncIterator[bytes]:
        """The log, in chunks of bytes. Raises `Unavailable` if it is cut short."""
        response = await self._client._run(self._operations.export(format, after_round))
        try:
            async for chunk in response.aiter_bytes():
                yield chunk
        except httpx.RequestError as error:
            raise Unavailable(f"the export was cut short: {error!r}") from error
        finally:
            await response.aclose()

    async def flush(self) -> None:
        """Sends all that is queued. Raises `Unavailable` if nothing moves for a deadline."""
        await asyncio.to_thread(self._operations.flush)

    def local_status(self) -> LocalStatus:
        """The allocation in use, and what this process has queued, sent and dropped."""
        return self._operations.local_status()
