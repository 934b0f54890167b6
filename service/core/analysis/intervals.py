"""95% intervals for single arms' means, which may be looked at after every reward.

An interval holds the means y with n·D(mean‖y) below a threshold that grows slowly with n.
docs/mathematics.md says for which families that is proved and for which it is measured.
"""

import math

import numpy as np

from service.core.analysis.comparison import LEVEL, Interval
from service.core.families.base import Family, Floats

MISS_RATE = 1 - LEVEL

_BORROWED_FREEDOM = 20.0  # The most that the other arms' spread counts for.
_UNSEEN_TAIL = 2.0

Bounds = tuple[Floats, Floats]
"""The lowest and the highest mean of each arm."""


def threshold(observations: Floats, miss_rate: float = MISS_RATE) -> Floats:
    """What n·D(mean‖truth) stays below at every n, in all but `miss_rate` of runs."""
    n = np.maximum(observations, 1.0)
    return np.asarray((1 + 1 / n) * np.log(2 * np.sqrt(n + 1) / miss_rate))


def mean_bounds(
    family: Family, means: Floats, worth: Floats, observations: Floats, freedom: Floats | None
) -> Bounds:
    """For means that are `worth` that many independent rewards of the family.

    If the spread was estimated, with that `freedom`, the threshold rises as in Student's test.
    """
    thresholds = threshold(observations)
    if freedom is not None:
        if not freedom.any() and math.isinf(family.lowest) and math.isinf(family.highest):
            return np.full(len(means), -np.inf), np.full(len(means), np.inf)
        freedom = freedom + min(float(freedom.sum()), _BORROWED_FREEDOM) + 1
        if math.isfinite(family.lowest) or math.isfinite(family.highest):
            # A sample of amounts tends to lack its largest.
            thresholds = thresholds * (1 + _UNSEEN_TAIL / np.sqrt(freedom))
        thresholds = freedom / 2 * np.expm1(np.minimum(2 * thresholds / freedom, 50.0))
    with np.errstate(divide="ignore", over="ignore"):
        radii = thresholds / worth
    return family.bounds(means, -radii), family.bounds(means, radii)


def listed(bounds: Bounds, observations: Floats) -> list[Interval | None]:
    """None where an arm has no observation, or its interval no end."""
    ends = zip(bounds[0].tolist(), bounds[1].tolist(), observations.tolist(), strict=True)
    return [
        (low, high) if count and math.isfinite(high - low) else None for low, high, count in ends
    ]
