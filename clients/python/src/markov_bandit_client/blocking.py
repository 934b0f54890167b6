"""The client for ordinary, blocking code. Threads may share it."""

import functools
from collections.abc import Callable, Iterator
from typing import Concatenate, ParamSpec, Self

import httpx

from markov_bandit_client.attempts import Known, Plan, T, run_blocking
from markov_bandit_client.connection import Connection
from markov_bandit_client.errors import Unavailable
from markov_bandit_client.fallback import Fallback
from markov_bandit_client.local.settings import Local, LocalStatus
from markov_bandit_client.management import ExportFormat
from markov_bandit_client.operations import Operations

P = ParamSpec("P")


class Client(Connection[httpx.Client]):
    """A connection to a markov-bandit service."""

    _http_class = httpx.Client
    _transport_class = httpx.HTTPTransport

    def experiment(
        self, key: str, *, fallback: Fallback | None = None, local: Local | bool = False
    ) -> "Experiment":
        """A handle on an experiment, which need not exist yet. Sends nothing.

        With `local`, it decides in this process, and uploads in the background.
        """
        return Experiment(self, self._operations(key, fallback, local))

    def close(self) -> None:
        """Sends what local experiments have queued, and releases the connections."""
        self._close_deciders()
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, plan: Plan[T]) -> T:
        if isinstance(plan, Known):
            return plan.result
        return run_blocking(plan, self._http, self._timeout, self._deadline)


def _blocking(
    operation: Callable[Concatenate[Operations, P], Plan[T]],
) -> Callable[Concatenate["Experiment", P], T]:
    @functools.wraps(operation)
    def method(self: "Experiment", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._client._run(operation(self._operations, *args, **kwargs))

    return method


class Experiment:
    """One experiment, from `Client.experiment`."""

    def __init__(self, client: Client, operations: Operations) -> None:
        self._client = client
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
    read = _blocking(Operations.read)
    update = _blocking(Operations.update)
    add_arms = _blocking(Operations.add_arms)
    retire_arms = _blocking(Operations.retire_arms)
    restore_arms = _blocking(Operations.restore_arms)
    forget = _blocking(Operations.forget)
    delete = _blocking(Operations.delete)

    def export(
        self, format: ExportFormat = "csv", *, after_round: int | None = None
    ) -> Iterator[bytes]:
        """The log, in chunks of bytes. Raises `Unavailable` if it is cut short."""
        response = self._client._run(self._operations.export(format, after_round))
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
