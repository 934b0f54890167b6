"""A background thread's connection to the service."""

import threading
from functools import cached_property

import httpx

from markov_bandit_client.errors import Unavailable
from markov_bandit_client.transport import Call, Server, T


class Link:
    """Runs calls with their retries, until another thread cuts it."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.deadline = server.deadline
        self.cut = threading.Event()

    @cached_property
    def _http(self) -> httpx.Client:
        return self._server.connect()

    def run(self, call: Call[T]) -> T:
        self._sleep(0)
        return self._server.run(call, self._http, self._sleep)

    def close(self) -> None:
        self._http.close()

    def _sleep(self, seconds: float) -> None:
        if self.cut.wait(seconds):
            raise Unavailable("the client is closed")
