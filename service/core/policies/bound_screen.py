"""Upper bounds for thousands of arms, of which few can be the highest in any one round."""

import math
from collections.abc import Set

import numpy as np

from service.core.families.base import Family, Floats
from service.core.policies.arm_table import ArmTable

# A bracket serves while an arm's radius stays within this factor of what it was...
_DRIFT = 1.01
# ...and, under forgetting, for at least so many rounds.
_ROUNDS_OF_FADING = 16
# Both are far above the error with which a family solves for a bound.
_RADIUS_MARGIN = 1.002
_BOUND_MARGIN = 1e-6


class BoundScreen:
    """Keeps a floor and a ceiling for each arm's bound, which grows with its radius.

    An arm whose ceiling lies below the floors of enough others cannot be chosen, so the choice is
    the one that finding every bound would give.
    """

    def __init__(self, family: Family, arms: int, half_life: float | None) -> None:
        self._family = family
        self._growth = _DRIFT * 2 ** (_ROUNDS_OF_FADING / (half_life or math.inf))
        width = family.highest - family.lowest
        self._width = width if width < math.inf else 0.0
        self.means = np.full(arms, np.nan)
        self._least_radii, self._most_radii, self._floors, self._ceilings = np.zeros((4, arms))

    def bounds(self, table: ArmTable, radii: Floats, plays: int, excluded: Set[int]) -> Floats:
        """U for every arm that may be among the `plays` highest, and -inf for the rest."""
        means = table.means
        outgrown = (radii < self._least_radii) | (radii > self._most_radii)
        stale = np.flatnonzero((means != self.means) | outgrown)
        if len(stale):
            self._bracket(stale, means[stale], radii[stale])
        weakest = float(self._floors[table.best(self._floors, plays, excluded)[-1]])
        if weakest < math.inf:
            weakest -= _BOUND_MARGIN * (abs(weakest) + self._width)
        rivals = np.flatnonzero(self._ceilings >= weakest)
        bounds = np.full(len(means), -np.inf)
        bounds[rivals] = self._solve(means[rivals], radii[rivals])
        return bounds

    def _bracket(self, arms: np.ndarray, means: Floats, radii: Floats) -> None:
        self.means[arms] = means
        self._least_radii[arms] = least = radii / _DRIFT
        self._most_radii[arms] = most = radii * self._growth
        ends = np.concatenate([least / _RADIUS_MARGIN, most * _RADIUS_MARGIN])
        found = self._solve(np.tile(means, 2), ends)
        self._floors[arms], self._ceilings[arms] = found.reshape(2, -1)

    def _solve(self, means: Floats, radii: Floats) -> Floats:
        """Solves once for all arms with the same mean and radius, as young arms often have."""
        order = np.lexsort((radii, means))
        means, radii = means[order], radii[order]
        first = np.ones(len(order), dtype=bool)
        first[1:] = (means[1:] != means[:-1]) | (radii[1:] != radii[:-1])
        found = np.empty(len(order))
        found[order] = self._family.bounds(means[first], radii[first])[np.cumsum(first) - 1]
        return found
