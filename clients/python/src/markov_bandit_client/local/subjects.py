"""What this process has lately told each subject."""

import threading
import time
from collections import OrderedDict
from typing import NamedTuple

from markov_bandit_client.local.allocation import Allocation
from markov_bandit_client.messages import Decision


class Promise(NamedTuple):
    """Sticky arms, with what it takes to draw them again. Times are on the monotonic clock."""

    arms: tuple[str, ...]
    allocation: Allocation
    exclude: tuple[str, ...]
    end: float


class Visit(NamedTuple):
    decision: Decision
    window_end: float
    promise: Promise


class Subjects:
    def __init__(self, room: int) -> None:
        self.lock = threading.Lock()
        self._room = room
        self._visits: OrderedDict[str, Visit] = OrderedDict()

    def recall(self, subject: str) -> Visit | None:
        return self._visits.get(subject)

    def remember(self, subject: str, visit: Visit) -> None:
        self._visits[subject] = visit
        self._visits.move_to_end(subject)
        oldest = next(iter(self._visits.values()))
        has_expired = max(oldest.window_end, oldest.promise.end) < time.monotonic()
        if has_expired or len(self._visits) > self._room:
            self._visits.popitem(last=False)
