"""The queues in front of the database.

Requests wait per experiment. All that wait share the next transaction, which starts as soon as
the last one ends, and they are answered once it has committed. A locked experiment or slow
work gets a lane to itself, and where the database allows it a slow transaction is overtaken, so
that neither holds up the others.
"""

import asyncio
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import structlog

from service.experiments.commands.rewarding import TakeRewards
from service.experiments.commands.unit_of_work import Answer, Command
from service.experiments.refusals import Cause, Refusal
from service.store.backends.database import SHARED_LANES, SOLO_LANES
from service.store.writes.transaction import Results, Transactions, Work, failed

# Work is weighed in items: decisions, rewards or observations.
_REQUEST_WEIGHT = 20
_QUEUE_LIMIT = 200_000
_EXPERIMENT_QUEUE_LIMIT = 100_000
_TRANSACTION_LIMIT = 5_000
_LARGE_REQUEST = 200

PATIENCE_SECONDS = 4.0
_SECONDS_PER_ITEM = 0.05
_OVERTAKE_SECONDS = 0.05


@dataclass(slots=True)
class _Request:
    command: Command[Any]
    answer: asyncio.Future[Any]
    weight: int
    queued_at: float


@dataclass(slots=True)
class _Queue:
    requests: deque[_Request] = field(default_factory=deque)
    weight: int = 0  # Of those waiting and those in a transaction.
    in_transaction: bool = False
    left_out: bool = False  # By a shared transaction, as locked or slow.


@dataclass(slots=True, eq=False)
class _Lane:
    requests: dict[str, list[_Request]]
    solo: bool
    started_at: float
    items: int


class Writer:
    """Lives on the event loop, and hands transactions to `executor`."""

    def __init__(self, transactions: Transactions, executor: ThreadPoolExecutor) -> None:
        self.counts: Counter[str] = Counter()
        self._transactions = transactions
        self._concurrent = transactions.database.concurrent_writers
        self._may_share = transactions.database.shared_transactions
        self._executor = executor
        self._loop = asyncio.get_running_loop()
        self._queues: dict[str, _Queue] = {}
        self._lanes: set[_Lane] = set()
        self._weight = 0
        self._dispatch_due = False

    @property
    def depth(self) -> int:
        return sum(len(queue.requests) for queue in self._queues.values())

    @property
    def is_busy(self) -> bool:
        return bool(self._weight)

    def submit(self, key: str, command: Command[Answer]) -> asyncio.Future[Answer]:
        weight = _REQUEST_WEIGHT + command.items
        queue = self._queues.get(key) or _Queue()
        if self._weight + weight > _QUEUE_LIMIT or queue.weight > _EXPERIMENT_QUEUE_LIMIT:
            raise _overloaded()
        self._queues[key] = queue
        answer: asyncio.Future[Answer] = self._loop.create_future()
        queue.requests.append(_Request(command, answer, weight, self._loop.time()))
        queue.weight += weight
        self._weight += weight
        if not self._dispatch_due:  # Lets requests that were read together travel together.
            self._dispatch_due = True
            self._loop.call_soon(self._dispatch)
        return answer

    def expire(self) -> None:
        """Refuses requests that have waited too long. Call it a few times a second."""
        now = self._loop.time()
        for key, queue in list(self._queues.items()):
            while queue.requests and now - queue.requests[0].queued_at > PATIENCE_SECONDS:
                self._finish(queue, queue.requests.popleft(), _overloaded())
            if not queue.weight:
                del self._queues[key]
        for lane in self._lanes:
            if now - lane.started_at > PATIENCE_SECONDS + lane.items * _SECONDS_PER_ITEM:
                for requests in lane.requests.values():
                    for request in requests:
                        _settle(request.answer, _no_answer())

    def _dispatch(self) -> None:
        self._dispatch_due = False
        shared = [lane.started_at for lane in self._lanes if not lane.solo]
        may_start = not shared or (
            self._concurrent
            and len(shared) < SHARED_LANES
            and self._loop.time() - max(shared) >= _OVERTAKE_SECONDS * 0.9
        )
        if not may_start:
            return
        free_solo_lanes = SOLO_LANES - (len(self._lanes) - len(shared))
        together: dict[str, list[_Request]] = {}
        room = _TRANSACTION_LIMIT if self._may_share else 0
        for key, queue in list(self._queues.items()):
            if queue.in_transaction or not queue.requests:
                continue
            if free_solo_lanes and self._needs_own_lane(queue):
                free_solo_lanes -= 1
                self._start({key: self._take(key, _TRANSACTION_LIMIT)}, solo=True)
            elif room > 0 and not queue.left_out:
                together[key] = self._take(key, room)
                room -= sum(request.weight for request in together[key])
        if together:
            self._start(together, solo=False)

    def _needs_own_lane(self, queue: _Queue) -> bool:
        return (
            queue.left_out
            or not self._may_share
            or any(request.command.items >= _LARGE_REQUEST for request in queue.requests)
        )

    def _take(self, key: str, room: int) -> list[_Request]:
        queue = self._queues[key] = self._queues.pop(key)  # To the back, for fairness.
        queue.in_transaction = True
        taken: list[_Request] = []
        while queue.requests and room > 0:
            taken.append(queue.requests.popleft())
            room -= taken[-1].weight
        # None has been answered, so any order is right. In this one rewards are learned together,
        # and before the decisions that they can inform.
        return sorted(taken, key=lambda request: not isinstance(request.command, TakeRewards))

    def _start(self, requests: dict[str, list[_Request]], *, solo: bool) -> None:
        work = {key: [request.command for request in taken] for key, taken in requests.items()}
        items = sum(
            command.items for commands in work.values() for command in commands if command.items > 1
        )
        lane = _Lane(requests, solo, self._loop.time(), items)
        self._lanes.add(lane)
        overtaking = self._loop.call_later(_OVERTAKE_SECONDS, self._dispatch)
        run = partial(self._transactions.run, work, solo=solo)
        self._loop.run_in_executor(self._executor, run).add_done_callback(
            lambda done: self._end(lane, overtaking, _results_of(work, done))
        )

    def _end(self, lane: _Lane, overtaking: asyncio.TimerHandle, results: Results) -> None:
        overtaking.cancel()
        self._lanes.remove(lane)
        self.counts.update(results.counts)
        for key, requests in lane.requests.items():
            queue = self._queues[key]
            queue.in_transaction = False
            queue.left_out = key not in results.answers
            if queue.left_out:
                queue.requests.extendleft(reversed(requests))
                continue
            for request, answer in zip(requests, results.answers[key], strict=True):
                self._finish(queue, request, answer)
            if not queue.weight:
                del self._queues[key]
        self._dispatch()

    def _finish(self, queue: _Queue, request: _Request, answer: Any) -> None:
        queue.weight -= request.weight
        self._weight -= request.weight
        _settle(request.answer, answer)


def _results_of(work: Work, done: asyncio.Future[Results]) -> Results:
    """A lane must end whatever its thread raised, or its experiments would wait for ever."""
    try:
        return done.result()
    except (Exception, asyncio.CancelledError):
        structlog.get_logger().exception("a transaction ended without results")
        return failed(work, _no_answer())


def _settle(future: asyncio.Future[Any], answer: Any) -> None:
    if future.done():
        return
    if isinstance(answer, Exception):
        future.set_exception(answer)
    else:
        future.set_result(answer)


def _overloaded() -> Refusal:
    return Refusal(Cause.OVERLOADED, "Too many requests are waiting for the database. Retry soon.")


def _no_answer() -> Refusal:
    return Refusal(
        Cause.DATABASE_UNAVAILABLE,
        "The database did not answer in time. Retry, with the same Idempotency-Key.",
    )
