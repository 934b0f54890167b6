"""The rows of an experiment's log. Times are microseconds since 1970, by the database's clock.

A field is stored in the column of its name. Where a table has the column `details`, the record's
further fields are stored there, unless they have their default, so adding one needs no migration.
"""

import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from service.core.decision import Source
from service.experiments.outcomes import Outcome

SECOND = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_RAW_DEFLATE = -15  # zlib's `wbits` for a stream with no header or checksum.

Play = tuple[int, int]
"""An arm's position and a round."""


@lru_cache(maxsize=256)
def timestamp(microseconds: int) -> str:
    moment = _EPOCH + timedelta(microseconds=microseconds)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def microseconds_of(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


@lru_cache(maxsize=16)
def pack_arms(arms: frozenset[int]) -> str:
    """A compressed mask of bits, which is short for a few arms and for thousands."""
    flags = np.zeros(max(arms) + 1, dtype=bool)
    flags[list(arms)] = True
    return b64encode(zlib.compress(np.packbits(flags).tobytes(), 1, _RAW_DEFLATE)).decode()


@lru_cache(maxsize=16)
def unpack_arms(text: str | None) -> frozenset[int]:
    if text is None:
        return frozenset()
    mask = np.frombuffer(zlib.decompress(b64decode(text), _RAW_DEFLATE), np.uint8)
    return frozenset(np.flatnonzero(np.unpackbits(mask)).tolist())


@dataclass(slots=True)
class DecisionRecord:
    round: int
    created_at: int
    deadline: int | None
    arms: list[int]  # By slot.
    play_numbers: list[int]
    explored: bool  # The challenger took the last slot.
    holdout: bool
    subject: str | None  # A hash.
    source: Source | None  # Schema 0001 did not keep it.
    excluded: str | None  # See `pack_arms`.
    propensities: list[float] | None
    version: int | None  # Of the model or allocation that it was drawn from.
    client_id: str | None  # Of a local decision.
    traits: list[float | None] | None = None  # Its segments and covariates.


Answered = tuple[DecisionRecord, int, Outcome]
"""A decision, one of its slots, and what became of that play."""


class ContextRecord(NamedTuple):
    round: int
    context: str  # JSON.


@dataclass(slots=True)
class Tally:
    """The values that one play got under one name. Negative events are kept apart as refunds."""

    reports: int = 0
    reported: float = 0.0
    refunded: float = 0.0

    @property
    def total(self) -> float:
        return self.reported + self.refunded

    def with_event(self, value: float) -> "Tally":
        if value < 0:
            return Tally(self.reports, self.reported, self.refunded + value)
        return Tally(self.reports + 1, self.reported + value, self.refunded)

    def without_event(self, value: float) -> "Tally":
        """Takes back an event that was not negative."""
        reports = self.reports - 1
        return Tally(reports, max(self.reported - value, 0.0) if reports else 0.0, self.refunded)


class RewardRecord(NamedTuple):
    """What a client reported for a play. A play with none whose window closed was defaulted."""

    arm: int
    round: int
    play: int
    state: int
    value: float | None  # None if it was skipped.
    reported_at: int
    tally: Tally | None = None  # Of the events that make up the value, unless it is one event's.

    @property
    def outcome(self) -> Outcome:
        return self.state, self.value

    @property
    def values(self) -> Tally | None:
        """What was reported as the reward, also if the window was then dropped."""
        return self.tally or (None if self.value is None else Tally(1, self.value))


@dataclass(slots=True)
class MetricsRecord:
    """A play's tallies, by name. Most have one report and no refund, which need no entry."""

    arm: int
    round: int
    reported: dict[str, float] = field(default_factory=dict)
    reports: dict[str, int] = field(default_factory=dict)
    refunded: dict[str, float] = field(default_factory=dict)

    def get(self, name: str) -> Tally | None:
        if name not in self.reported:
            return None
        return Tally(self.reports.get(name, 1), self.reported[name], self.refunded.get(name, 0.0))

    def set(self, name: str, tally: Tally) -> None:
        self.reported[name] = tally.reported
        if tally.reports != 1 or name in self.reports:
            self.reports[name] = tally.reports
        if tally.refunded:
            self.refunded[name] = tally.refunded


class HistoryRecord(NamedTuple):
    number: int
    round: int  # The experiment's round when this was imported.
    created_at: int
    arm: int
    state: int
    value: float
    previous_state: int
    context: str | None = None  # JSON.
    metrics: dict[str, float] | None = None


class AnswerRecord(NamedTuple):
    """The first answer to a request with an idempotency key."""

    key: str
    fingerprint: str
    answer: str
    created_at: int
    compressed: bool = False


class EventRecord(NamedTuple):
    """An event's id, and the round that it was taken for, or 0.

    What the event said is kept only while it waits for its subject's decision, or if a public
    key sent it, since another key may then replace it.
    """

    id: str
    created_at: int
    round: int = 0
    subject: str | None = None  # A hash, while it waits.
    waits_until: int = 0
    name: str | None = None  # None for the reward.
    value: float = 0.0
    at: int = 0
    is_late: bool = False  # It was counted as late, and is no part of a tally.
    is_public: bool = False


@dataclass(slots=True)
class AssignmentRecord:
    """The id that a client gave to a decision of its own."""

    id: str
    round: int
    created_at: int


class AllocationRecord(NamedTuple):
    """What clients decide from, as it was published."""

    version: int
    created_at: int
    document: str
    kept_for: int = 0  # How long after it was replaced a returning subject may still name it.


class ChangeRecord(NamedTuple):
    """An operator's change, made after that round.

    An `upgrade` is no one's change: it holds the turns that schema 0001 left out of its log.
    """

    number: int
    round: int
    created_at: int
    kind: str
    detail: dict[str, Any]


class Snapshot(NamedTuple):
    """Every arm's plays and mean at one point of the timeline."""

    mark: int
    round: int
    created_at: int
    plays: list[int]
    means: list[float | None]


@dataclass(frozen=True, slots=True)
class PastDecision:
    round: int
    decided_at: int
    arms: list[int]


@dataclass(slots=True)
class Earnings:
    plays: int = 0
    score: float = 0.0


@dataclass(slots=True)
class Subject:
    """A visitor. Under `unit: subject`, the fields up to `local_enrolments` outlive a prune."""

    hash: str
    arms: list[int] = field(default_factory=list)  # Those promised to it, then any stand-ins.
    round: int = 0  # Of its latest decision, where decisions keep track of subjects.
    decided_at: int = 0
    holdout: bool | None = None  # The side that `closed_plays` and `reward` are for.
    sticky_until: int = 0
    enrolments: int = 0
    local_enrolments: int = 0
    needed_until: int = 0  # Pruning spares it until then.
    closed_plays: int = 0
    reward: float = 0.0
    propensities: list[float] | None = None  # Of the promised arms.
    by_arm: dict[int, Earnings] = field(default_factory=dict)  # What has been learned from it.
    previous: PastDecision | None = None
    visits: int = 0
    era: int = 0  # How often the holdout's share had changed when `closed_plays` began.
    traits: list[float | None] | None = None  # Of its first decision.

    def enrol(self, decision: DecisionRecord) -> None:
        """Under `unit: subject`, makes this the decision that its events count for."""
        if self.round:
            self.previous = PastDecision(
                self.round, self.decided_at, self.arms[: len(decision.arms)]
            )
        self.round, self.decided_at = decision.round, decision.created_at
        self.arms = list(decision.arms)
        self.enrolments += 1
        if self.holdout != decision.holdout:
            self.holdout, self.closed_plays, self.reward = decision.holdout, 0, 0.0
