"""The client for ordinary, blocking code. Threads may share it."""

import functools
import time
from collections.abc import Callable
from typing import Concatenate, ParamSpec, Self

import httpx

from markov_bandit_client.attempts import Attempts, Known, Plan, T
from markov_bandit_client.connection import Connection
from markov_bandit_client.fallback import Fallback
from markov_bandit_client.operations import Operations

P = ParamSpec("P")


class Client(Connection[httpx.Client]):
    """A connection to a markov-bandit service."""

    _http_class = httpx.Client

    def experiment(self, key: str, *, fallback: Fallback | None = None) -> "Experiment":
        """A handle on an experiment, which need not exist yet. Sends nothing."""
        return Experiment(self, Operations(key, fallback))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, plan: Plan[T]) -> T:
        if isinstance(plan, Known):
            return plan.result
        attempts = Attempts(plan, self._timeout, self._deadline)
        while True:
            try:
                response = self._http.send(attempts.request(self._http))
            except httpx.RequestError as error:
                step = attempts.failed(error)
            else:
                step = attempts.answered(response)
            if isinstance(step, Known):
                return step.result
            time.sleep(step.seconds)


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
    add_history = _blocking(Operations.add_history)
    report = _blocking(Operations.report)
    read = _blocking(Operations.read)
    update = _blocking(Operations.update)
    add_arms = _blocking(Operations.add_arms)
    retire_arms = _blocking(Operations.retire_arms)
    restore_arms = _blocking(Operations.restore_arms)
    delete = _blocking(Operations.delete)
