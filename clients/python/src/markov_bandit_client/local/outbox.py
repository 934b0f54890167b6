"""The bounded queue of what the service has yet to be told."""

import threading
import time
from collections import Counter, deque
from typing import Any

Item = tuple[str, Any]
"""The route that takes it, and what to send."""


class Outbox:
    """An item takes up room from when it is put in until it is settled, as sent or dropped."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._waiting: deque[Item] = deque()
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._unreported: Counter[str] = Counter()
        self._taken = self._handled = 0
        self._settled_at = 0.0
        self._is_closed = False
        self.queued = self.sent = self.dropped = 0

    def put(self, item: Item) -> bool:
        """Drops the newest when full, so that what was kept has no holes."""
        with self._lock:
            if self.queued < self._room and not self._is_closed:
                self.queued += 1
                self._waiting.append(item)
                return True
        self.turn_away("the client is closed" if self._is_closed else "the queue is full")
        return False

    def turn_away(self, reason: str) -> None:
        with self._lock:
            self.dropped += 1
            self._unreported[reason] += 1

    def take(self, most: int) -> list[Item]:
        with self._lock:
            items = [self._waiting.popleft() for _ in range(min(most, len(self._waiting)))]
            self._taken += len(items)
            return items

    def mark_handled(self) -> None:
        """Says that all that was taken has been put to the service."""
        with self._lock:
            self._handled = self._taken
            self._changed.notify_all()

    def wait_until_handled(self, since: float, patience: float) -> bool:
        """Waits for what is queued now, and gives up when nothing has moved for that long."""
        with self._lock:
            last = self._taken + len(self._waiting)
            while self._handled < last and not self._is_closed:
                left = max(since, self._settled_at) + patience - time.monotonic()
                if left <= 0:
                    return False
                self._changed.wait(left)
            return True

    def wait_until_empty(self, seconds: float) -> None:
        with self._lock:
            self._changed.wait_for(lambda: not self.queued, seconds)

    def settle(self, count: int, dropped_because: str | None = None) -> None:
        with self._lock:
            if self._is_closed:  # They were already given up.
                return
            self.queued -= count
            self._settled_at = time.monotonic()
            if dropped_because is None:
                self.sent += count
            else:
                self.dropped += count
                self._unreported[dropped_because] += count

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._waiting.clear()
            self.dropped += self.queued
            self._unreported["the client closed before the service took them"] += self.queued
            self.queued = 0

    def new_drops(self) -> Counter[str]:
        """How many were dropped for each reason since this was last asked."""
        with self._lock:
            drops, self._unreported = +self._unreported, Counter()
            return drops
