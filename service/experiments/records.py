"""The rows of an experiment's log. Times are microseconds since 1970, by the database's clock."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
import orjson

from service.core.decision import Source
from service.experiments.outcomes import Outcome

SECOND = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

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
    """A JSON list or, where that is shorter, a mask of bits in hexadecimal."""
    if len(arms) * 20 < max(arms):
        return orjson.dumps(sorted(arms)).decode()
    flags = np.zeros(max(arms) + 1, dtype=bool)
    flags[list(arms)] = True
    return np.packbits(flags).tobytes().hex()


@lru_cache(maxsize=16)
def unpack_arms(text: str | None) -> frozenset[int]:
    if text is None or text.startswith("["):
        return frozenset(orjson.loads(text or "[]"))
    flags = np.unpackbits(np.frombuffer(bytes.fromhex(text), np.uint8))
    return frozenset(np.flatnonzero(flags).tolist())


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


class RewardRecord(NamedTuple):
    """What a client reported for a play. A play with none whose window closed was defaulted."""

    arm: int
    round: int
    play: int
    state: int
    value: float | None  # None if it was skipped.
    reported_at: int

    @property
    def outcome(self) -> Outcome:
        return self.state, self.value


class HistoryRecord(NamedTuple):
    number: int
    round: int  # The experiment's round when this was imported.
    created_at: int
    arm: int
    state: int
    value: float
    previous_state: int


class AnswerRecord(NamedTuple):
    """The first answer to a request with an idempotency key."""

    key: str
    fingerprint: str
    answer: str
    created_at: int


class AllocationRecord(NamedTuple):
    """What clients decide from, as it was published."""

    version: int
    created_at: int
    document: str


ChangeKind = Literal[
    "status",
    "policy",
    "shares",
    "max_pending",
    "reward_window",
    "arms_added",
    "arms_retired",
    "arms_restored",
]


class ChangeRecord(NamedTuple):
    """An operator's change, made after that round.

    An `upgrade` is no one's change: it holds the turns that schema 0001 left out of its log.
    """

    number: int
    round: int
    created_at: int
    kind: ChangeKind | Literal["upgrade"]
    detail: dict[str, Any]


class Snapshot(NamedTuple):
    """Every arm's plays and mean at one point of the timeline."""

    mark: int
    round: int
    created_at: int
    plays: list[int]
    means: list[float | None]


class WaitingEvent(NamedTuple):
    """Events that came while their subject had no open window, and may yet get one."""

    at: int
    expires_at: int
    value: float
    events: int
    is_late: bool


@dataclass(slots=True)
class Subject:
    """A visitor: the arms promised to it, then any stand-ins, and what it has earned."""

    hash: str
    arms: list[int] = field(default_factory=list)
    sticky_until: int = 0
    closed_plays: int = 0
    reward: float = 0.0
    needed_until: int = 0  # Pruning spares it until then.
    round: int = 0  # Of its latest decision, where decisions keep track of subjects.
    propensities: list[float] | None = None  # Of the promised arms.
    by_arm: dict[int, tuple[int, float]] = field(default_factory=dict)  # Plays learned, and score.
    holdout: bool | None = None  # The side that `closed_plays` and `reward` are for.
    waiting: list[WaitingEvent] = field(default_factory=list)
