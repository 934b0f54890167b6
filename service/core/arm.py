"""What every policy knows about an arm. Anything more is a statistic of its own."""

from array import array
from dataclasses import dataclass
from typing import Self

from service.core.observation import Observation
from service.core.statistics.reward_stats import RewardStats, zeros


@dataclass(slots=True)
class Usage:
    """What decisions have done to an arm.

    The arm was available for the bandit's `turns` less its own `missed`. While it is retired,
    `missed` is held relative to `turns`, so that resting arms cost nothing a round.
    """

    ticket: int  # The lowest has waited longest for a turn as challenger.
    active: bool = True
    plays: int = 0
    missed: int = 0
    faded_plays: float = 0.0
    faded_missed: float = 0.0
    faded_as_of: int = 0


@dataclass(slots=True)
class Evidence:
    """What rewards have taught about an arm.

    Policies read `weighted`, which is the same object as `lifetime` unless old evidence fades.
    Their transitions join consecutive observations. `adjacent` joins only consecutive plays,
    because lost rewards make a chain look less sticky than it is.
    """

    lifetime: RewardStats
    weighted: RewardStats
    adjacent: "array[float]"
    skipped: int = 0
    latest: Observation | None = None

    @classmethod
    def empty(cls, states: int, forgetting: bool) -> Self:
        lifetime = RewardStats.empty(states)
        weighted = RewardStats.empty(states) if forgetting else lifetime
        return cls(lifetime, weighted, zeros(states * states))


@dataclass(slots=True)
class Arm:
    usage: Usage
    evidence: Evidence

    @property
    def pending(self) -> int:
        """Plays that are neither learned from nor skipped."""
        return self.usage.plays - int(self.evidence.lifetime.count) - self.evidence.skipped
