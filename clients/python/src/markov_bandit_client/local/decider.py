"""Making one experiment's decisions. All of a client's local handles on it share this."""

import itertools
import math
import re
import secrets
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from hashlib import blake2b
from random import Random

from markov_bandit_client.errors import Refused, invalid, paused
from markov_bandit_client.local.allocation import Allocation, Arms
from markov_bandit_client.local.background import Background
from markov_bandit_client.local.subjects import Subject, Subjects
from markov_bandit_client.local.uploads import Outbox, Uploader
from markov_bandit_client.management import path_of
from markov_bandit_client.messages import (
    UNENROLLED,
    Decision,
    Json,
    LocalStatus,
    Reason,
    Receipt,
)
from markov_bandit_client.transport import Call, Link, PerProcess, Server

_SUBJECT = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,200}")
# Marks a decision that found no room in the queue, so that any process drops its rewards.
_UNLOGGED = "unlogged-"


@dataclass(frozen=True)
class Local:
    """Give one as `local=`, in place of True, to change a default.

    Args:
        poll: Seconds between requests for the allocation.
        upload: Seconds between uploads. A backlog is sent without pause.
        queue: How many decisions, rewards and events may wait. Later ones are dropped.
        subjects: How many subjects' decisions to remember, for `sticky_seconds` and for
            `unit: subject`. The least recently seen are forgotten first.
    """

    poll: float = 1.0
    upload: float = 0.2
    queue: int = 100_000
    subjects: int = 100_000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value > 0:
                raise ValueError(f"`{name}` of local decisions must be positive, not {value}")


class _Process:
    """What each process has for itself."""

    def __init__(self, decider: "Decider", key: str, server: Server) -> None:
        settings = decider.settings
        self.link = Link(server)
        self.outbox = Outbox(settings.queue)
        self.subjects = Subjects(settings.subjects)
        self.random_bits = Random().getrandbits
        self.id_prefix = f"{secrets.token_hex(8)}-"
        self.numbers = itertools.count()
        uploader = Uploader(path_of(key), self.link, self.outbox, self.id_prefix, decider)
        self.background = Background(
            key, self.link, self.outbox, decider.poll, uploader, settings.poll, settings.upload
        )


class Decider:
    """A forked child starts from its parent's allocation, with a queue and a thread of its own.

    One that never adopts an allocation is only a queue, which is how a `Fallback` uses it.
    """

    def __init__(self, key: str, settings: Local, server: Server) -> None:
        self.settings = settings
        self.allocation: Allocation | None = None
        self.allocation_path = f"{path_of(key)}/allocation"
        self._confirmed_at = 0.0
        self._processes = PerProcess(lambda: _Process(self, key, server))

    @property
    def background(self) -> Background:
        return self._processes.get().background

    def adopt(self, body: Json) -> Allocation:
        allocation = self.allocation = Allocation(body)
        self._confirmed_at = time.monotonic()
        self.background.start()
        return allocation

    def decide(
        self,
        allocation: Allocation,
        exclude: Arms,
        subject: str | None,
        context: Json | None,
        key: str | None,
    ) -> Decision:
        """Follows the service's order of precedence, from a pause down to the draw."""
        process = self._processes.get()
        if not process.background.is_started:
            process.background.start()
        if allocation.is_paused:
            raise paused()
        if subject is not None:
            subject = str(subject)  # As on the service, 7 means "7".
            if not _SUBJECT.fullmatch(subject):
                raise invalid("#/subject", "must be 1 to 200 characters, none a control character")
        elif allocation.counts_subjects:
            raise invalid("#/subject", "this experiment counts subjects, so give one")
        if not allocation.enrols_everyone and (reason := allocation.imposed(subject)):
            return _unenrolled(allocation, subject, exclude, reason)
        if subject is None or not allocation.keep_seconds:
            return _draw(process, allocation, exclude, subject, context, key, None)
        with process.subjects.lock:
            known = process.subjects.recall(subject, allocation.salt)
            if known is None or time.monotonic() - known.since >= allocation.keep_seconds:
                return _enrol(process, allocation, exclude, subject, context, key, known)
            decision = _kept(allocation, exclude, subject, known)
            if allocation.counts_subjects:
                return decision
            id_, version = _new_id(process, key), allocation.version
            visit = replace(decision, id=id_, version=version, created_at=datetime.now(UTC))
            return _queue(process, visit, subject, exclude, context, None, is_promised=True)

    def report(self, route: str, items: list[Json], unsent: Receipt) -> Receipt:
        """Queues rewards or events, and adds their counts to `unsent`."""
        process, queued = self._processes.get(), 0
        if not process.background.is_started:
            process.background.start()
        for item in items:
            if route == "events":  # The upload may be much later.
                item.setdefault("at", datetime.now(UTC).isoformat())
            if str(item.get("decision_id")).startswith(_UNLOGGED):
                process.outbox.turn_away("its decision was dropped")
            else:
                queued += process.outbox.put((route, item))
        dropped = unsent.dropped + len(items) - queued
        return Receipt(dropped=dropped, queued=queued, ignored=unsent.ignored)

    def status(self) -> LocalStatus:
        allocation, box = self.allocation, self._processes.get().outbox
        version = allocation.version if allocation else None
        age = time.monotonic() - self._confirmed_at if allocation else None
        return LocalStatus(version, age, box.queued, box.sent, box.dropped, box.ignored)

    def close(self) -> None:
        self.background.close()
        self.allocation = None  # The next decision then fails, as any call on a closed client does.

    def poll(self) -> None:
        allocation = self.allocation
        if allocation is None:  # Nobody has decided yet, or the next decision will ask.
            return
        call = Call("GET", self.allocation_path, self._confirm, etag=f'"{allocation.version}"')
        try:
            self._processes.get().link.run(call)
        except Refused as error:
            if error.problem.is_from_service:  # Deleted, say. The next decision hears it too.
                self.allocation = None
            raise

    def worth_sending(self, events: list[Json]) -> list[Json]:
        """Leaves out the events of subjects who cannot be enrolled."""
        if len(self._without_outsiders(events)) == len(events):
            return events
        self.poll()  # Another process may have enrolled them under a newer version.
        return self._without_outsiders(events)

    def assignments_settled(self, assignments: list[Json], receipt: Json | None) -> None:
        keep_seconds = self.allocation.keep_seconds if self.allocation else 0.0
        self._processes.get().subjects.settle(assignments, receipt, keep_seconds)

    def _without_outsiders(self, events: list[Json]) -> list[Json]:
        allocation = self.allocation
        if allocation is None:
            return events
        return [
            event
            for event in events
            # A subject that is no valid name is left for the service to refuse.
            if not _SUBJECT.fullmatch(name := str(event.get("subject", "")))
            or not allocation.ignores_events_of(name)
        ]

    def _confirm(self, body: Json | None) -> None:
        if body is not None:
            self.allocation = Allocation(body)
        self._confirmed_at = time.monotonic()


def _enrol(
    process: _Process,
    allocation: Allocation,
    exclude: Arms,
    subject: str,
    context: Json | None,
    key: str | None,
    earlier: Subject | None,
) -> Decision:
    """Draws for a subject that has no arms to keep, and remembers them."""
    counts_once = allocation.counts_subjects
    enrolment = earlier.enrolment + 1 if earlier and counts_once else 0
    number = enrolment if counts_once else None
    decision = _draw(process, allocation, exclude, subject, context, key, number)
    # An enrolment that found no room in the queue is tried again at the subject's next visit.
    if decision.enrolled and not (counts_once and str(decision.id).startswith(_UNLOGGED)):
        since = math.inf if counts_once else time.monotonic()
        process.subjects.remember(subject, Subject(decision, enrolment, since))
    return decision


def _draw(
    process: _Process,
    allocation: Allocation,
    exclude: Arms,
    subject: str | None,
    context: Json | None,
    key: str | None,
    enrolment: int | None,
) -> Decision:
    id_ = _new_id(process, key)
    if subject is None and key is None:
        seed = process.random_bits(32)
    else:
        seed = allocation.seed(subject or id_)
    if not allocation.enrols_everyone and (reason := allocation.left_out(seed, context)):
        return _unenrolled(allocation, subject, exclude, reason)
    arms, holdout, propensities = allocation.draw(seed, exclude, enrolment or 0)
    decision = _decision(allocation, id_, arms, holdout, propensities, None)
    return _queue(process, decision, subject, exclude, context, enrolment)


def _kept(allocation: Allocation, exclude: Arms, name: str, subject: Subject) -> Decision:
    """The subject's own decision, with a stand-in for each arm that is retired or excluded."""
    decision, available = subject.decision, allocation.active_arms
    if exclude:
        available = available.difference(exclude)
    if not available.issuperset(decision.arms):
        drawn, _, _ = allocation.draw(allocation.seed(name), exclude, subject.enrolment)
        # Earlier stand-ins come first, so that a change of weights does not move them.
        candidates = dict.fromkeys(subject.stand_ins + drawn)
        spares = (arm for arm in candidates if arm in available and arm not in decision.arms)
        arms = tuple(arm if arm in available else next(spares) for arm in decision.arms)
        used = tuple(arm for arm in arms if arm not in decision.arms)
        subject.stand_ins = tuple(dict.fromkeys(subject.stand_ins + used))
        decision = replace(decision, arms=arms, propensities=None)
    payloads = allocation.payloads_of(decision.arms)
    return decision if payloads == decision.payloads else replace(decision, payloads=payloads)


def _unenrolled(
    allocation: Allocation, subject: str | None, exclude: Arms, reason: Reason
) -> Decision:
    arms = allocation.unenrolled_arms(subject, exclude)
    return _decision(allocation, UNENROLLED, arms, False, None, reason)


def _new_id(process: _Process, key: str | None) -> str:
    if key is None:
        return f"{process.id_prefix}{next(process.numbers)}"
    return blake2b(key.encode(), digest_size=16).hexdigest()  # The key may be personal.


def _decision(
    allocation: Allocation,
    id_: str,
    arms: Arms,
    holdout: bool,
    propensities: tuple[float, ...] | None,
    reason: Reason | None,
) -> Decision:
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
        "reason": reason,
        "payloads": allocation.payloads_of(arms),
    }
    object.__setattr__(decision, "__dict__", fields)
    return decision


def _queue(
    process: _Process,
    decision: Decision,
    subject: str | None,
    exclude: Arms,
    context: Json | None,
    enrolment: int | None,
    is_promised: bool = False,
) -> Decision:
    assignment = decision, subject, exclude, context, enrolment, is_promised
    if process.outbox.put(("assignments", assignment)):
        return decision
    return replace(decision, id=f"{_UNLOGGED}{decision.id}")
