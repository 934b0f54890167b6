"""How much more the policy earns than a randomised holdout.

The two groups are compared as they were served, never through arm means, which mislead when
slots differ in visibility. A unit is what was randomised: a subject with all of its visits, or
one anonymous decision.
"""

import math
import sys
from dataclasses import dataclass

MISS_RATE = 0.05
_MIXTURE_PRECISION = 0.01  # Makes the interval tightest at about a thousand units.
_UNSEEN_UNITS = 2  # Keeps a group that has had no rare reward yet from looking certain.


@dataclass(slots=True)
class Group:
    """Sums over one group's units of their closed plays n and their reward y."""

    units: int = 0
    plays: int = 0
    reward: float = 0.0
    plays_squared: float = 0.0
    plays_by_reward: float = 0.0
    reward_squared: float = 0.0

    def add(self, earlier_plays: int, earlier_reward: float, reward: float) -> None:
        """Closes one more play of a unit that had closed `earlier_plays` already."""
        self.units += not earlier_plays
        self.plays += 1
        self.reward += reward
        self.plays_squared += 2 * earlier_plays + 1
        self.plays_by_reward += earlier_reward + (earlier_plays + 1) * reward
        self.reward_squared += (2 * earlier_reward + reward) * reward

    @property
    def mean(self) -> float:
        return self.reward / self.plays

    def scatter(self) -> float:
        """Σ (y − mean·n)², with an allowance for what the subtraction rounds away."""
        mean = self.mean
        squares = self.reward_squared - mean * (
            2 * self.plays_by_reward - mean * self.plays_squared
        )
        return max(squares, 0.0) + 4 * sys.float_info.epsilon * self.reward_squared


@dataclass(frozen=True, slots=True)
class Lift:
    """Reward per decision above the holdout's, and as a share of it."""

    estimate: float | None
    interval: tuple[float, float] | None
    relative: float | None


def lift(
    policy: Group,
    holdout: Group,
    plays: int,
    reward_range: float | None,
    correlation_times: tuple[float, float] = (1.0, 1.0),
) -> Lift:
    """The lift, with a 95% interval that may be looked at again and again.

    Variances are cluster-robust, and widened by each group's correlation time. The boundary is
    Robbins's normal mixture, which holds for large samples.
    """
    if not policy.plays or not holdout.plays:
        return Lift(None, None, None)
    estimate = plays * (policy.mean - holdout.mean)
    relative = policy.mean / holdout.mean - 1 if holdout.mean > 0 else None
    units = min(policy.units, holdout.units)
    if units < 2:
        return Lift(estimate, None, relative)
    groups = (policy, holdout)
    if reward_range is None:
        surprise = max(group.scatter() / group.units for group in groups)
    else:
        surprise = reward_range**2 * max(group.plays_squared / group.units for group in groups)
    variance = sum(
        time * (group.scatter() + _UNSEEN_UNITS * surprise) / group.plays**2
        for group, time in zip(groups, correlation_times, strict=True)
    )
    precision = units * _MIXTURE_PRECISION
    boundary = (1 + 1 / precision) * math.log((1 + precision) / MISS_RATE**2)
    margin = plays * math.sqrt(boundary * variance)
    # A skipped play earns 0, so the estimate itself can be beyond the rewards' range.
    most = math.inf if reward_range is None else max(plays * reward_range, abs(estimate))
    return Lift(estimate, (max(estimate - margin, -most), min(estimate + margin, most)), relative)
