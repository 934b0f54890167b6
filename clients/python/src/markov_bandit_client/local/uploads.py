"""The bounded queue of what the service has yet to be told, and its upload: in order, and once.

A batch is kept until the service has answered for it. The service knows a repeat by its id, so
sending again is harmless.
"""

import json
import re
import threading
import time
from collections import Counter, deque
from typing import Any, Protocol

from markov_bandit_client.errors import Conflict, FieldError, InvalidRequest, NotFound, Refused
from markov_bandit_client.messages import Decision, Json, given
from markov_bandit_client.transport import Call, Link

Item = tuple[str, Any]
"""The route that takes it, and what to send."""

Assignment = tuple[Decision, str | None, tuple[str, ...], Json | None, int | None, bool]
"""A decision, its subject, exclusions, context and enrolment, and whether it keeps a promise.

Its JSON is made in the background, to keep the decision quick.
"""

_BATCH = 4_000
_MOST_BYTES = 1_000_000  # A proxy may hang up on a larger body, rather than answer 413.
_ROUTES = ("assignments", "rewards", "events")  # A reward needs its assignment to be there.
_ITEM = re.compile(r"#/\w+/(\d+)")
# Another process may not have uploaded a reward's assignment yet. These are the waits for it.
_PATIENCE = (0.25, 0.5, 1, 2, 4, 8, 16, 32)

_Part = tuple[str, list[Json], int]
"""One request's route and items, and how many waits those have had."""


class Outbox:
    """An item takes up room from when it is put in until it is settled."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._waiting: deque[Item] = deque()
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._unreported: Counter[str] = Counter()
        self._taken = self._handled = 0
        self._settled_at = 0.0
        self._is_closed = False
        self.queued = self.sent = self.dropped = self.ignored = 0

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

    def settle(self, count: int, dropped_because: str | None = None, ignored: bool = False) -> None:
        """Frees the room of items that were sent, or else dropped or ignored."""
        with self._lock:
            if self._is_closed:  # They were already given up.
                return
            self.queued -= count
            self._settled_at = time.monotonic()
            if ignored:
                self.ignored += count
            elif dropped_because is None:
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


class Source(Protocol):
    """What the uploader needs from the decider."""

    def worth_sending(self, events: list[Json]) -> list[Json]: ...

    def assignments_settled(self, assignments: list[Json], receipt: Json | None) -> None: ...


class Uploader:
    """Used by one thread. `own_prefix` begins the id of each decision that this process made."""

    def __init__(
        self, path: str, link: Link, outbox: Outbox, own_prefix: str, source: Source
    ) -> None:
        self._source = source
        self._path = path
        self._link = link
        self._outbox = outbox
        self._own_prefix = own_prefix
        self._parts: deque[_Part] = deque()
        self._early: list[tuple[float, _Part]] = []

    def send_batch(self) -> bool:
        """Says whether more is waiting. After an error, the next call takes up the same batch."""
        has_more = bool(self._parts) or self._take_batch()
        while self._parts:
            remaining = self._send(*self._parts[0])
            self._parts.popleft()
            self._parts.extendleft(reversed(remaining))
        self._outbox.mark_handled()
        return has_more

    def _take_batch(self) -> bool:
        now = time.monotonic()
        self._parts += [part for due, part in self._early if due <= now]
        self._early = [(due, part) for due, part in self._early if due > now]
        taken = self._outbox.take(_BATCH)
        for route in _ROUTES:
            items: list[Any] = [item for its_route, item in taken if its_route == route]
            if items:
                items = list(map(_assignment_json, items)) if route == "assignments" else items
                self._parts.append((route, items, 0))
        return len(taken) == _BATCH

    def _send(self, route: str, items: list[Json], waits: int) -> list[_Part]:
        """Returns what has to be sent in its place."""
        if route == "events" and len(wanted := self._source.worth_sending(items)) < len(items):
            self._outbox.settle(len(items) - len(wanted), ignored=True)
            return [(route, wanted, waits)] if wanted else []
        try:
            body = json.dumps({route: items}, allow_nan=False, separators=(",", ":")).encode()
        except (TypeError, ValueError) as error:
            return self._halve(route, items, waits, f"it cannot be sent as JSON: {error}")
        if len(body) > _MOST_BYTES:
            return self._halve(route, items, waits, "it is too large to send")
        try:
            receipt = self._link.run(Call("POST", f"{self._path}/{route}", _receipt, body))
        except (InvalidRequest, Conflict, NotFound) as error:
            if not error.problem.is_from_service and error.problem.status != 413:
                raise
            return self._sift(route, items, waits, error)
        if route == "assignments":
            self._source.assignments_settled(items, receipt)
        self._outbox.settle(len(items))
        return []

    def _sift(self, route: str, items: list[Json], waits: int, refusal: Refused) -> list[_Part]:
        """A request is all or nothing, so the items that were not at fault go again."""
        problem = refusal.problem
        faults = {
            int(match[1]): fault
            for fault in problem.errors
            if (match := _ITEM.match(fault.pointer)) and int(match[1]) < len(items)
        }
        if not faults:
            reason = f"the service refused it: {problem.detail}"
            if isinstance(refusal, InvalidRequest):
                return self._halve(route, items, waits, reason)
            self._drop(route, items, reason)
            return []
        early = []
        for index, fault in faults.items():
            if waits < len(_PATIENCE) and self._may_be_early(items[index], fault):
                early.append(items[index])
            else:
                self._drop(route, [items[index]], f"the service refused it: {fault.detail}")
        if early:
            self._early.append((time.monotonic() + _PATIENCE[waits], (route, early, waits + 1)))
        others = [item for index, item in enumerate(items) if index not in faults]
        return [(route, others, waits)] if others else []

    def _drop(self, route: str, items: list[Json], reason: str) -> None:
        if route == "assignments":
            self._source.assignments_settled(items, None)
        self._outbox.settle(len(items), reason)

    def _may_be_early(self, reward: Json, fault: FieldError) -> bool:
        if not fault.pointer.endswith("/decision_id"):
            return False
        return not str(reward["decision_id"]).startswith(self._own_prefix)

    def _halve(self, route: str, items: list[Json], waits: int, reason: str) -> list[_Part]:
        if len(items) == 1:
            self._drop(route, items, reason)
            return []
        middle = len(items) // 2
        return [(route, items[:middle], waits), (route, items[middle:], waits)]


def _receipt(body: Json) -> Json:
    """Reading a field tells the service's answer from some other server's 200."""
    return body | {"accepted": int(body["accepted"])}


def _assignment_json(assignment: Assignment) -> Json:
    decision, subject, exclude, context, enrolment, is_promised = assignment
    return given(
        id=decision.id,
        version=decision.version,
        arms=decision.arms,
        at=decision.created_at.isoformat(),
        holdout=decision.holdout or None,
        subject=subject,
        exclude=exclude or None,
        context=context,
        enrolment=enrolment,
        promised=is_promised or None,
    )
