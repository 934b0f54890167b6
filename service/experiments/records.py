"""The rows of an experiment's log. Times are microseconds since 1970, by the database's clock."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from service.core.observation import Observation
from service.experiments.outcomes import Outcome

SECOND = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Play = tuple[int, int]
"""An arm's position and a round."""


@lru_cache(maxsize=256)
def timestamp(microseconds: int) -> str:
    moment = _EPOCH + timedelta(microseconds=microseconds)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


class DecisionRecord(NamedTuple):
    round: int
    created_at: int
    deadline: int | None
    arms: list[int]  # By slot.
    play_numbers: list[int]
    explored: bool  # The challenger took the last slot.
    holdout: bool
    subject: str | None

    def is_overdue(self, now: int) -> bool:
        return self.deadline is not None and now > self.deadline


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

    def observation(self) -> Observation:
        assert self.value is not None
        return Observation(self.round, self.play, self.state, self.value)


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


class Snapshot(NamedTuple):
    """Every arm's plays and mean at one point of the timeline."""

    mark: int
    round: int
    created_at: int
    plays: list[int]
    means: list[float | None]


@dataclass(slots=True)
class Subject:
    """A returning visitor: the arms promised to it, then any stand-ins, and what it has earned."""

    hash: str
    arms: list[int]
    sticky_until: int = 0
    closed_plays: int = 0
    reward: float = 0.0
