"""A background thread's connection to the service."""

import threading
from collections.abc import Callable
from functools import cached_property

import httpx

from markov_bandit_client.attempts import Call, T, run_blocking
from markov_bandit_client.errors import Unavailable


class Link:
    """Runs calls with their retries, until another thread cuts it."""

    def __init__(
        self, connect: Callable[[], httpx.Client], timeout: float, deadline: float
    ) -> None:
        self._connect = connect
        self._timeout = timeout
        self.deadline = deadline
        self.cut = threading.Event()

    @cached_property
    def _http(self) -> httpx.Client:
        return self._connect()

    def run(self, call: Call[T]) -> T:
        self._sleep(0)
        return run_blocking(call, self._http, self._timeout, self.deadline, self._sleep)

    def close(self) -> None:
        self._http.close()

    def _sleep(self, seconds: float) -> None:
        if self.cut.wait(seconds):
            raise Unavailable("the client is closed")
