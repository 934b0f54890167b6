"""Families of independent rewards, whose divergences have closed forms (the paper's Theorem 2)."""

import math
from functools import cache

import numpy as np

from service.core.errors import InvalidModel
from service.core.families.base import Family, Floats
from service.core.families.markov import MarkovFamily

_HUGE = 1e300


class Bernoulli(Family):
    """Rewards of 0 or 1."""

    lowest, highest = 0.0, 1.0

    def divergence(self, x: float, y: float) -> float:
        x = 0.0 if x < 0.0 else 1.0 if x > 1.0 else x
        if not 0.0 < y < 1.0:
            return 0.0 if x == (y > 0.0) else math.inf
        return _count_divergence(x, y) + _count_divergence(1.0 - x, 1.0 - y)

    def bounds(self, means: Floats, radii: Floats) -> Floats:
        return _coin_tosses().bounds(means, radii)

    def upper_bound(self, mean: float, observations: float, budget: float) -> float:
        return _coin_tosses().upper_bound(mean, observations, budget)

    def rough_bounds(self, means: Floats, radii: Floats) -> Floats:
        return _coin_tosses().rough_bounds(means, radii)

    def variances(self, means: Floats) -> Floats:
        return np.maximum(means * (1 - means), 0.0)


class Gaussian(Family):
    """Normal rewards with the known standard deviation `sigma`."""

    lowest, highest = -math.inf, math.inf

    def __init__(self, sigma: float) -> None:
        if not 0 < sigma < math.inf:
            raise InvalidModel("sigma must be a finite number above 0")
        self.sigma = sigma

    def divergence(self, x: float, y: float) -> float:
        distance = (x - y) / self.sigma
        return 0.5 * distance * distance

    def upper_bound(self, mean: float, observations: float, budget: float) -> float:
        return (
            mean + self.sigma * math.sqrt(2 * budget / observations) if observations else math.inf
        )

    def bounds(self, means: Floats, radii: Floats) -> Floats:
        return means + np.copysign(self.sigma * math.sqrt(2) * np.sqrt(np.abs(radii)), radii)

    def variances(self, means: Floats) -> Floats:
        return np.full(len(means), self.sigma**2)


class Poisson(Family):
    """Counts."""

    lowest, highest = 0.0, math.inf

    def divergence(self, x: float, y: float) -> float:
        if y <= 0.0:
            return 0.0 if x <= 0.0 else math.inf
        return _count_divergence(x, y) if y < math.inf else y

    def bounds(self, means: Floats, radii: Floats) -> Floats:
        means = np.maximum(means, 0.0)
        with np.errstate(all="ignore"):
            relative = radii / means
            found = means * np.exp(_log_ratio(relative))
        return np.where(np.abs(relative) < _HUGE, found, np.maximum(radii, 0.0))

    def variances(self, means: Floats) -> Floats:
        return np.maximum(means, 0.0)


class Exponential(Family):
    """Positive amounts, such as times between events."""

    lowest, highest = 0.0, math.inf

    def divergence(self, x: float, y: float) -> float:
        if x <= 0.0 or y <= 0.0:
            return 0.0 if x <= 0.0 and y <= 0.0 else math.inf
        return _count_divergence(y, x) / y if y < math.inf else y

    def bounds(self, means: Floats, radii: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(means > 0, means * np.exp(-_log_ratio(-radii)), 0.0)

    def variances(self, means: Floats) -> Floats:
        return np.maximum(means, 0.0) ** 2


@cache
def _coin_tosses() -> MarkovFamily:
    """A chain with equal rows generates the Bernoulli family, and brings its tables along."""
    return MarkovFamily([[0.5, 0.5], [0.5, 0.5]], [0.0, 1.0])


def _count_divergence(x: float, y: float) -> float:
    """x·ln(x/y) + y − x for y > 0, without cancellation when the two are close."""
    if x <= 0.0:
        return y
    excess = y - x
    close = -0.5 * x < excess < x
    return excess - x * (math.log1p(excess / x) if close else math.log(y) - math.log(x))


def _log_ratio(radii: Floats) -> Floats:
    """The s with eˢ − 1 − s = |radius| and the radius's sign, by Newton's method."""
    sizes = np.minimum(np.abs(radii), _HUGE)
    roots = np.sqrt(2 * sizes)
    below = -(sizes + roots / (1 + roots))
    logs: Floats = np.where(radii > 0, np.log1p(sizes + roots), below)
    for _ in range(4):
        slopes = np.expm1(logs)
        logs -= (slopes - logs - sizes) / np.where(roots > 1e-7, slopes, np.inf)
    return logs
