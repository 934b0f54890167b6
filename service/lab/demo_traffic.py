"""What the demo's experiments share: each is created, and then played at a steady pace."""

import time
from abc import ABC, abstractmethod
from threading import Event
from typing import Any, ClassVar

from markov_bandit_client import Client

Json = dict[str, Any]

_TICK_SECONDS = 0.2
_LARGEST_BATCH = 1000


class Traffic(ABC):
    definition: ClassVar[Json]
    about: ClassVar[str]
    """What to watch for, in a few words."""
    pace: ClassVar[int] = 1
    """As a multiple of the demo's rate."""

    def __init__(self, server: Client, rate: int) -> None:
        self._server = server
        self._count = min(max(round(self.pace * rate * _TICK_SECONDS), 1), _LARGEST_BATCH)
        self._interval = self._count / (self.pace * rate)

    def create(self) -> None:
        self._server.request("POST", "/v1/experiments", self.definition)

    def play_until(self, stop: Event) -> None:
        """Goes on where it left off, if called again after a refusal."""
        while not stop.is_set():
            due = time.monotonic() + self._interval
            self._play(self._count)
            stop.wait(due - time.monotonic())

    @abstractmethod
    def _play(self, count: int) -> None:
        """Asks for that many decisions, and reports what they gave."""

    def _decide(self, batch: Json) -> list[Json]:
        decisions: list[Json] = self._post("decisions/batch", batch)["items"]
        return decisions

    def _post(self, route: str, body: Json) -> Any:
        path = f"/v1/experiments/{self.definition['key']}/{route}"
        return self._server.request("POST", path, body)
