"""The blocking and the async client. Both run the same operations, which plan the requests."""

import asyncio
import functools
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeAlias, TypeVar, overload

import httpx

from markov_bandit_client.errors import Unavailable
from markov_bandit_client.local.decider import Decider, Local
from markov_bandit_client.local.operations import LocalOperations
from markov_bandit_client.management import ExportFormat, ServerOperations
from markov_bandit_client.messages import Json, LocalStatus
from markov_bandit_client.operations import Fallback, Operations
from markov_bandit_client.transport import Call, PerProcess, Plan, Server, T

P = ParamSpec("P")
Ops = TypeVar("Ops")
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)
_Method: TypeAlias = Callable[Concatenate[Any, P], T]
_AsyncMethod: TypeAlias = Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]


@overload
def _blocking(operation: Callable[Concatenate[Ops, P], Call[T]]) -> _Method[P, T]: ...
@overload
def _blocking(operation: Callable[Concatenate[Ops, P], Plan[T]]) -> _Method[P, T]: ...
def _blocking(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a method that runs the operation's plan."""

    @functools.wraps(operation)
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        plan = operation(self._operations, *args, **kwargs)
        return self._run(plan) if isinstance(plan, Call) else plan

    return method


@overload
def _awaited(operation: Callable[Concatenate[Ops, P], Call[T]]) -> _AsyncMethod[P, T]: ...
@overload
def _awaited(operation: Callable[Concatenate[Ops, P], Plan[T]]) -> _AsyncMethod[P, T]: ...
def _awaited(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a coroutine method that runs the operation's plan."""

    @functools.wraps(operation)
    async def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        plan = operation(self._operations, *args, **kwargs)
        return await self._run(plan) if isinstance(plan, Call) else plan

    return method


class _Connection(Generic[Http]):
    _operations = ServerOperations()

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        key: str | None = None,
        timeout: float = 5.0,
        deadline: float = 15.0,
        verify: ssl.SSLContext | bool = True,
        fail_fast: bool = False,
        use_proxy: bool = True,
    ) -> None:
        """Keeps a pool of connections to a service, one in each process. Make one, and share it.

        Args:
            url: Where the service, or the proxy before its replicas, listens.
            key: An access key, if the service has keys.
            timeout: Seconds to wait for one try.
            deadline: Seconds for a whole call, with its retries.
            verify: A TLS context, to trust a private certificate authority.
            fail_fast: Do not retry until the service has answered once. This suits a command
                line, where the likely cause is a wrong address.
            use_proxy: Whether to obey HTTP_PROXY and its like. Loopback is never proxied.
        """
        self._server = Server(url, key, timeout, deadline, verify, fail_fast, use_proxy)
        self._deciders: dict[tuple[str, bool], Decider] = {}
        self._uncreated: dict[str, Json] = {}
        self._pools: PerProcess[Http] = PerProcess(self._connect)

    def _connect(self) -> Http:
        raise NotImplementedError

    def _open(self, key: str, fallback: Fallback | None, local: Local | bool) -> Operations:
        if not local:
            queue = self._decider(key, Local(), is_local=False) if fallback else None
            return Operations(key, fallback, self._server, self._uncreated, queue)
        decider = self._decider(key, Local() if local is True else local, is_local=True)
        if local is not True and decider.settings != local:
            raise ValueError(f"this client already decides {key!r} with {decider.settings}")
        return LocalOperations(key, fallback, self._server, self._uncreated, decider)

    def _decider(self, key: str, settings: Local, is_local: bool) -> Decider:
        return self._deciders.get((key, is_local)) or self._deciders.setdefault(
            (key, is_local), Decider(key, settings, self._server)
        )

    def _close_deciders(self) -> None:
        deciders = list(self._deciders.values())
        for decider in deciders:  # So that they all send during one deadline.
            decider.background.begin_closing()
        for decider in deciders:
            decider.close()


class Client(_Connection[httpx.Client]):
    """A connection to a markov-bandit service. Threads may share it."""

    def experiment(
        self, key: str, *, fallback: Fallback | None = None, local: Local | bool = False
    ) -> "Experiment":
        """A handle on an experiment, which need not exist yet. Sends nothing.

        With `local`, it decides in this process, and uploads in the background.
        """
        return Experiment(self, self._open(key, fallback, local))

    request = _blocking(ServerOperations.request)
    experiments = _blocking(ServerOperations.experiments)
    plan = _blocking(ServerOperations.plan)
    changes = _blocking(ServerOperations.changes)
    create_key = _blocking(ServerOperations.create_key)
    keys = _blocking(ServerOperations.keys)
    revoke_key = _blocking(ServerOperations.revoke_key)

    def close(self) -> None:
        """Sends what is queued, and releases the connections."""
        self._close_deciders()
        self._pools.get().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _connect(self) -> httpx.Client:
        return self._server.connect()

    def _run(self, call: Call[T]) -> T:
        return self._server.run(call, self._pools.get())


class Experiment:
    """One experiment, from `Client.experiment`."""

    def __init__(self, client: Client, operations: Operations) -> None:
        self._run = client._run
        self._operations = operations

    create = _blocking(Operations.create)
    decide = _blocking(Operations.decide)
    decide_batch = _blocking(Operations.decide_batch)
    reward = _blocking(Operations.reward)
    reward_many = _blocking(Operations.reward_many)
    event = _blocking(Operations.event)
    events = _blocking(Operations.events)
    add_history = _blocking(Operations.add_history)
    report = _blocking(Operations.report)
    segments = _blocking(Operations.segments)
    read = _blocking(Operations.read)
    definition = _blocking(Operations.definition)
    changes = _blocking(Operations.changes)
    apply = _blocking(Operations.apply)
    update = _blocking(Operations.update)
    ship = _blocking(Operations.ship)
    reopen = _blocking(Operations.reopen)
    add_arms = _blocking(Operations.add_arms)
    retire_arms = _blocking(Operations.retire_arms)
    restore_arms = _blocking(Operations.restore_arms)
    subject_hashes = _blocking(Operations.subject_hashes)
    forget = _blocking(Operations.forget)
    prune = _blocking(Operations.prune)
    delete = _blocking(Operations.delete)

    def export(
        self, format: ExportFormat = "csv", *, after_round: int | None = None
    ) -> Iterator[bytes]:
        """The log, in chunks of bytes. Raises `Unavailable` if it is cut short."""
        response = self._run(self._operations.export(format, after_round))
        try:
            yield from response.iter_bytes()
        except httpx.RequestError as error:
            raise Unavailable(f"the export was cut short: {error!r}") from error
        finally:
            response.close()

    def flush(self) -> None:
        """Sends all that is queued. Raises `Unavailable` if nothing moves for a deadline."""
        self._operations.flush()

    def local_status(self) -> LocalStatus:
        """The allocation in use, and what this process has queued, sent and dropped."""
        return self._operations.local_status()


class AsyncClient(_Connection[httpx.AsyncClient]):
    """A connection whose calls are awaited. The tasks of one event loop may share it."""

    def experiment(
        self, key: str, *, fallback: Fallback | None = None, local: Local | bool = False
    ) -> "AsyncExperiment":
        """A handle on an experiment, which need not exist yet. Sends nothing.

        With `local`, it decides in this process, and uploads in the background.
        """
        return AsyncExperiment(self, self._open(key, fallback, local))

    request = _awaited(ServerOperations.request)
    experiments = _awaited(ServerOperations.experiments)
    plan = _awaited(ServerOperations.plan)
    changes = _awaited(ServerOperations.changes)
    create_key = _awaited(ServerOperations.create_key)
    keys = _awaited(ServerOperations.keys)
    revoke_key = _awaited(ServerOperations.revoke_key)

    async def aclose(self) -> None:
        """Sends what is queued, and releases the connections."""
        if self._deciders:
            await asyncio.to_thread(self._close_deciders)
        await self._pools.get().aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _connect(self) -> httpx.AsyncClient:
        return self._server.connect_async()

    async def _run(self, call: Call[T]) -> T:
        return await self._server.run_async(call, self._pools.get())


class AsyncExperiment:
    """One experiment, from `AsyncClient.experiment`."""

    def __init__(self, client: AsyncClient, operations: Operations) -> None:
        self._run = client._run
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
    segments = _awaited(Operations.segments)
    read = _awaited(Operations.read)
    definition = _awaited(Operations.definition)
    changes = _awaited(Operations.changes)
    apply = _awaited(Operations.apply)
    update = _awaited(Operations.update)
    ship = _awaited(Operations.ship)
    reopen = _awaited(Operations.reopen)
    add_arms = _awaited(Operations.add_arms)
    retire_arms = _awaited(Operations.retire_arms)
    restore_arms = _awaited(Operations.restore_arms)
    subject_hashes = _awaited(Operations.subject_hashes)
    forget = _awaited(Operations.forget)
    prune = _awaited(Operations.prune)
    delete = _awaited(Operations.delete)

    async def export(
        self, format: ExportFormat = "csv", *, after_round: int | None = None
    ) -> AsyncIterator[bytes]:
        """The log, in chunks of bytes. Raises `Unavailable` if it is cut short."""
        response = await self._run(self._operations.export(format, after_round))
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
