"""What every policy knows about an arm. Anything more is a statistic of its own."""

from array import array
from dataclasses import dataclass
from operator import mul
from typing import Any, Self

import numpy as np

from service.core.observation import Observation, Run


def zeros(length: int) -> "array[float]":
    return array("d", bytes(8 * length))


@dataclass(slots=True)
class RewardStats:
    """Weighted counts of observations, states and transitions.

    Without forgetting every weight is 1. With it, the counts are as they stood in round `as_of`,
    the newest that they include. So no weight exceeds 1, and `mean` stays defined however long
    the arm rests.
    """

    state_counts: "array[float]"
    transitions: "array[float]"  # Row-major: from × states + to.
    count: float = 0.0
    total: float = 0.0
    mean: float = 0.0
    as_of: int = 0

    @classmethod
    def empty(cls, states: int) -> Self:
        return cls(zeros(states), zeros(states * states))

    @classmethod
    def load(cls, data: list[Any]) -> Self:
        states, transitions, *sums = data
        return cls(array("d", states), array("d", transitions), *sums)

    def dump(self) -> list[Any]:
        counts = self.state_counts.tolist(), self.transitions.tolist()
        return [*counts, self.count, self.total, self.mean, self.as_of]

    def add(self, run: Run, weight: float, rewards: tuple[float, ...]) -> None:
        self.count = count = self.count + weight * len(run)
        if not rewards:
            for each in run:
                self.total += weight * each.value
            self.mean = self.total / count
            return
        counts = self.state_counts
        for each in run:
            counts[each.state] += weight
        # Summed afresh, so that equal counts tie exactly whatever order they came in.
        if len(rewards) == 2:
            self.total = total = counts[0] * rewards[0] + counts[1] * rewards[1]
        else:
            self.total = total = sum(map(mul, counts, rewards))
        self.mean = each.value if counts[each.state] == count else total / count

    def fade(self, factor: float, as_of: int) -> None:
        self.count *= factor
        self.total *= factor
        self.as_of = as_of
        for counts in (self.state_counts, self.transitions):
            np.frombuffer(counts)[:] *= factor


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
