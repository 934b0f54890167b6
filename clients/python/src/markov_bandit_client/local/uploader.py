"""Sending the outbox, in order and once.

A batch is kept until the service has answered for it. The service knows a repeat by its id, so
sending again is harmless.
"""

import json
import re
import time
from collections import deque
from typing import Any

from markov_bandit_client.errors import Conflict, FieldError, InvalidRequest, NotFound, Refused
from markov_bandit_client.local.link import Link
from markov_bandit_client.local.outbox import Outbox
from markov_bandit_client.messages import Decision, Json, given
from markov_bandit_client.transport import Call

Assignment = tuple[Decision, str | None, tuple[str, ...], Json | None]
"""A decision with its subject, exclusions and context. Its JSON is left to the background."""

_BATCH = 4_000
_MOST_BYTES = 1_000_000  # A proxy may hang up on a larger body, rather than answer 413.
_ROUTES = ("assignments", "rewards", "events")  # A reward needs its assignment to be there.
_ITEM = re.compile(r"#/\w+/(\d+)")
# Another process may not have uploaded a reward's assignment yet. These are the waits for it.
_PATIENCE = (0.25, 0.5, 1, 2, 4, 8, 16, 32)

_Part = tuple[str, list[Json], int]
"""One request's route and items, and how many waits those have had."""


class Uploader:
    """Used by one thread. `own_prefix` begins the id of each decision that this process made."""

    def __init__(self, path: str, link: Link, outbox: Outbox, own_prefix: str) -> None:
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
        try:
            body = json.dumps({route: items}, allow_nan=False, separators=(",", ":")).encode()
        except (TypeError, ValueError) as error:
            return self._halve(route, items, waits, f"it cannot be sent as JSON: {error}")
        if len(body) > _MOST_BYTES:
            return self._halve(route, items, waits, "it is too large to send")
        try:
            self._link.run(Call("POST", f"{self._path}/{route}", _receipt, body))
        except (InvalidRequest, Conflict, NotFound) as error:
            if not error.problem.is_from_service and error.problem.status != 413:
                raise
            return self._sift(route, items, waits, error)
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
            self._outbox.settle(len(items), reason)
            return []
        early = []
        for index, fault in faults.items():
            if waits < len(_PATIENCE) and self._may_be_early(items[index], fault):
                early.append(items[index])
            else:
                self._outbox.settle(1, f"the service refused it: {fault.detail}")
        if early:
            self._early.append((time.monotonic() + _PATIENCE[waits], (route, early, waits + 1)))
        others = [item for index, item in enumerate(items) if index not in faults]
        return [(route, others, waits)] if others else []

    def _may_be_early(self, reward: Json, fault: FieldError) -> bool:
        if not fault.pointer.endswith("/decision_id"):
            return False
        return not str(reward["decision_id"]).startswith(self._own_prefix)

    def _halve(self, route: str, items: list[Json], waits: int, reason: str) -> list[_Part]:
        if len(items) == 1:
            self._outbox.settle(1, reason)
            return []
        middle = len(items) // 2
        return [(route, items[:middle], waits), (route, items[middle:], waits)]


def _receipt(body: Json) -> int:
    """Reading a field tells the service's answer from some other server's 200."""
    return int(body["accepted"])


def _assignment_json(assignment: Assignment) -> Json:
    decision, subject, exclude, context = assignment
    return given(
        id=decision.id,
        version=decision.version,
        arms=decision.arms,
        at=decision.created_at.isoformat(),
        holdout=decision.holdout or None,
        subject=subject,
        exclude=exclude or None,
        context=context,
    )
