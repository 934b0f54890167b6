"""What every reward family offers, and the regret that no policy can avoid in one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from service.core.errors import InvalidModel

Floats = NDArray[np.float64]


class Family(ABC):
    """A one-parameter exponential family, indexed by its mean.

    Means run from `lowest` to `highest`, either of which may be infinite. Every method clamps a
    sample mean outside that range to it. `start_up` is how far the state that an arm starts in
    is taken to shift the sum of its rewards.
    """

    lowest: float
    highest: float
    start_up: float = 0.0
    warnings: tuple[str, ...] = ()

    @abstractmethod
    def divergence(self, x: float, y: float) -> float:
        """D(x‖y): the KL divergence rate from the member with mean x to the one with mean y."""

    @abstractmethod
    def bounds(self, means: Floats, radii: Floats) -> Floats:
        """For each mean, the furthest y with D(mean‖y) ≤ |radius|, on the side of radius's sign.

        A radius may be infinite.
        """

    @abstractmethod
    def variances(self, means: Floats) -> Floats:
        """Λ'' at each mean: n times the variance of a mean of n rewards, streaks included."""

    def correlation_times(self, means: Floats) -> Floats:
        """The factor by which dependence between rewards multiplies each of `variances`."""
        return np.ones_like(means)

    def rough_bounds(self, means: Floats, radii: Floats) -> Floats:
        """`bounds` to a few percent of its distance from the mean, where that is cheaper."""
        return self.bounds(means, radii)

    def upper_bound(self, mean: float, observations: float, budget: float) -> float:
        """U = sup{y : observations·D(mean‖y) ≤ budget}."""
        radius = budget / observations if observations else np.inf
        return float(self.bounds(np.array([mean]), np.array([radius]))[0])


class Mirrored(Family):
    """The negated rewards of `family`, so that policies which maximise can serve costs."""

    def __init__(self, family: Family) -> None:
        self.family = family
        self.lowest, self.highest = 0.0 - family.highest, 0.0 - family.lowest
        self.start_up, self.warnings = family.start_up, family.warnings

    def divergence(self, x: float, y: float) -> float:
        return self.family.divergence(-x, -y)

    def bounds(self, means: Floats, radii: Floats) -> Floats:
        return 0.0 - self.family.bounds(0.0 - means, -radii)

    def rough_bounds(self, means: Floats, radii: Floats) -> Floats:
        return 0.0 - self.family.rough_bounds(0.0 - means, -radii)

    def variances(self, means: Floats) -> Floats:
        return self.family.variances(-means)

    def correlation_times(self, means: Floats) -> Floats:
        return self.family.correlation_times(-means)


def lower_bound_constant(family: Family, means: Iterable[float], plays: int) -> float:
    """The C of Theorem 3's C·ln T: gap ÷ divergence, summed over arms below the `plays` best."""
    ranked = sorted(map(float, means), reverse=True)
    if not 1 <= plays <= len(ranked):
        raise InvalidModel(f"plays must be from 1 to the number of arms, {len(ranked)}")
    weakest = ranked[plays - 1]
    terms = [
        (weakest - mean, family.divergence(mean, weakest)) for mean in ranked if mean < weakest
    ]
    return math.fsum(gap / divergence if divergence else math.inf for gap, divergence in terms)
