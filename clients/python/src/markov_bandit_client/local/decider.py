"""Making one experiment's decisions. All of a client's local handles on it share this."""

import re
import time
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import blake2b

from markov_bandit_client.errors import Refused, invalid, paused
from markov_bandit_client.local.allocation import Allocation
from markov_bandit_client.local.link import Link
from markov_bandit_client.local.settings import Local
from markov_bandit_client.local.subjects import Promise, Visit
from markov_bandit_client.local.worker import Worker
from markov_bandit_client.management import path_of
from markov_bandit_client.messages import Decision, Json, LocalStatus, Receipt
from markov_bandit_client.transport import Call, PerProcess, Server

_SUBJECT = re.compile(r"[^\x00-\x1f\x7f-\x9f]{1,200}")
# Marks a decision that found no room in the queue, so that any process drops its rewards.
_UNLOGGED = "unlogged-"


class Decider:
    """A forked child starts from its parent's allocation, with a queue and a thread of its own."""

    def __init__(self, key: str, settings: Local, server: Server) -> None:
        self.settings = settings
        self.allocation: Allocation | None = None
        self.allocation_path = f"{path_of(key)}/allocation"
        self._confirmed_at = 0.0
        self._workers = PerProcess(lambda: Worker(key, settings, Link(server), self._poll))

    def adopt(self, body: Json) -> Allocation:
        allocation = self.allocation = Allocation(body)
        self._confirmed_at = time.monotonic()
        self.keep_polling()
        return allocation

    def keep_polling(self) -> None:
        self._workers.get().start()

    def decide(
        self,
        allocation: Allocation,
        exclude: tuple[str, ...],
        subject: str | None,
        context: Json | None,
        key: str | None,
    ) -> Decision:
        worker = self._workers.get()
        if not worker.is_started:
            worker.start()
        if allocation.is_paused:
            raise paused()
        if subject is None:
            if allocation.subject_seconds:
                raise invalid("#/subject", "this experiment counts subjects, so give one")
            return _assign(worker, allocation, exclude, None, context, key)
        subject = str(subject)  # As on the service, 7 means "7".
        if not _SUBJECT.fullmatch(subject):
            raise invalid("#/subject", "must be 1 to 200 characters, without control characters")
        if not (allocation.subject_seconds or allocation.sticky_seconds):
            return _assign(worker, allocation, exclude, subject, context, key)
        with worker.subjects.lock:
            return _visit(worker, allocation, exclude, subject, context, key)

    def report(self, route: str, items: list[Json], unsent: Receipt) -> Receipt:
        worker = self._workers.get()
        if not worker.is_started:
            worker.start()
        queued = 0
        for item in items:
            if str(item.get("decision_id")).startswith(_UNLOGGED):
                worker.outbox.turn_away("its decision was dropped")
            else:
                queued += worker.outbox.put((route, item))
        return replace(unsent, dropped=unsent.dropped + len(items) - queued, queued=queued)

    def status(self) -> LocalStatus:
        allocation, outbox = self.allocation, self._workers.get().outbox
        version = allocation.version if allocation else None
        age = time.monotonic() - self._confirmed_at if allocation else None
        return LocalStatus(version, age, outbox.queued, outbox.sent, outbox.dropped)

    def flush(self) -> None:
        self._workers.get().flush()

    def begin_closing(self) -> None:
        self._workers.get().begin_closing()

    def close(self) -> None:
        self._workers.get().close()
        self.allocation = None  # The next decision then fails, as any call on a closed client does.

    def _poll(self, link: Link) -> None:
        allocation = self.allocation
        if allocation is None:  # Nobody has decided yet, or the next decision will ask.
            return
        etag = f'"{allocation.version}"'
        try:
            link.run(Call("GET", self.allocation_path, self._confirm, etag=etag))
        except Refused as error:
            if error.problem.is_from_service:  # Deleted, say. The next decision hears it too.
                self.allocation = None
            raise

    def _confirm(self, body: Json | None) -> None:
        if body is not None:
            self.allocation = Allocation(body)
        self._confirmed_at = time.monotonic()


def _visit(
    worker: Worker,
    allocation: Allocation,
    exclude: tuple[str, ...],
    subject: str,
    context: Json | None,
    key: str | None,
) -> Decision:
    """Within a subject's window it gets the same decision, and under a promise the same draw."""
    now, last = time.monotonic(), worker.subjects.recall(subject)
    if last and now < last.window_end:
        return last.decision
    promise = last.promise if last and now < last.promise.end else None
    if promise and all(arm in allocation.weights and arm not in exclude for arm in promise.arms):
        decision = _assign(worker, promise.allocation, promise.exclude, subject, context, key)
    else:
        decision = _assign(worker, allocation, exclude, subject, context, key)
    if promise is None:
        end = now + (allocation.sticky_seconds or 0)
        promise = Promise(decision.arms, allocation, exclude, end)
    is_logged = not str(decision.id).startswith(_UNLOGGED)
    window_end = now + (allocation.subject_seconds or 0) * is_logged
    worker.subjects.remember(subject, Visit(decision, window_end, promise))
    return decision


def _assign(
    worker: Worker,
    allocation: Allocation,
    exclude: tuple[str, ...],
    subject: str | None,
    context: Json | None,
    key: str | None,
) -> Decision:
    if key is None:
        id_, drawn_for = f"{worker.id_prefix}{next(worker.numbers)}", subject
    else:
        id_ = blake2b(key.encode(), digest_size=16).hexdigest()
        drawn_for = subject or id_
    arms, holdout, propensities = allocation.draw(drawn_for, exclude, worker.random)
    # A frozen dataclass sets its fields one slow call at a time, which would double the cost.
    decision = object.__new__(Decision)
    fields = {
        "id": id_,
        "round": None,
        "arms": arms,
        "explored": None,
        "holdout": holdout,
        "created_at": datetime.now(UTC),
        "propensities": propensities,
        "version": allocation.version,
    }
    object.__setattr__(decision, "__dict__", fields)
    if worker.outbox.put(("assignments", (decision, subject, exclude, context))):
        return decision
    return replace(decision, id=_UNLOGGED + id_)
