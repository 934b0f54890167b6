"""The client for asyncio. Tasks of one event loop may share it."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self

import httpx

from markov_bandit_client.attempts import Attempts, Known, Plan, T
from markov_bandit_client.connection import Connection
from markov_bandit_client.fallback import Fallback
from markov_bandit_client.operations import Operations

P = ParamSpec("P")


class AsyncClient(Connection[httpx.AsyncClient]):
    """A connection to a markov-bandit service, whose calls are awaited."""

    _http_class = httpx.AsyncClient

    def experiment(self, key: str, *, fallback: Fallback | None = None) -> "AsyncExperiment":
        """A handle on an experiment, which need not exist yet. Sends nothing."""
        return AsyncExperiment(self, Operations(key, fallback))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def _run(self, plan: Plan[T]) -> T:
        if isinstance(plan, Known):
            return plan.result
        attempts = Attempts(plan, self._timeout, self._deadline)
        while True:
            try:
                async with asyncio.timeout(attempts.timeout):
                    response = await self._http.send(attempts.request(self._http))
            except (httpx.RequestError, TimeoutError) as error:
                step = attempts.failed(error)
            else:
                step = attempts.answered(response)
            if isinstance(step, Known):
                return step.result
            await asyncio.sleep(step.seconds)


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
    add_history = _awaited(Operations.add_history)
    report = _awaited(Operations.report)
    read = _awaited(Operations.read)
    update = _awaited(Operations.update)
    add_arms = _awaited(Operations.add_arms)
    retire_arms = _awaited(Operations.retire_arms)
    restore_arms = _awaited(Operations.restore_arms)
    delete = _awaited(Operations.delete)
