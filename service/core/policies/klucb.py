"""KL-UCB (Garivier and Cappé, COLT 2011), with the family's divergence rate."""

from collections.abc import Set

import numpy as np

from service.core.bandit import Bandit
from service.core.errors import InvalidModel
from service.core.families.base import Family, Floats
from service.core.policies.arm_table import ArmTable
from service.core.policies.base import Choice, exploration_budget
from service.core.policies.round_robin import DEFAULT_LOGLOG_WEIGHT

# Beyond this, finding every bound at once is faster than screening arms one by one.
_MOST_ARMS_TO_SCREEN = 64
_ROUNDING_ALLOWANCE = 1.001


class KLUCB:
    """Plays the arms with the highest upper bounds U. `loglog_weight` is the c of g(t)."""

    def __init__(self, loglog_weight: float = DEFAULT_LOGLOG_WEIGHT) -> None:
        self._loglog_weight = loglog_weight
        self._table = ArmTable()

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        family, table = bandit.model.family, self._table
        if family is None:
            raise InvalidModel("klucb needs the model's transitions")
        table.refresh(bandit)
        radii = exploration_budget(bandit.clock(), self._loglog_weight) / table.observations
        if len(radii) > _MOST_ARMS_TO_SCREEN:
            bounds = family.bounds(table.means, radii)
        else:
            favourites = table.best(table.means, bandit.plays, excluded)
            bounds = _bounds_that_matter(family, table.means.tolist(), radii.tolist(), favourites)
        return table.best(bounds, bandit.plays, excluded), None


def _bounds_that_matter(
    family: Family, means: list[float], radii: list[float], favourites: list[int]
) -> Floats:
    """U for the favourites and for every arm that may rival one of them, and -inf for the rest."""
    bounds = [-np.inf] * len(means)
    for arm in favourites:
        bounds[arm] = family.upper_bound(means[arm], 1.0, radii[arm])
    weakest = min(bounds[arm] for arm in favourites)
    at_the_top = weakest >= family.highest  # Where D is infinite, but a bound can round to.
    for arm, (mean, radius) in enumerate(zip(means, radii, strict=True)):
        if arm not in favourites and (
            at_the_top
            or mean >= weakest
            or family.divergence(mean, weakest) <= radius * _ROUNDING_ALLOWANCE
        ):
            bounds[arm] = family.upper_bound(mean, 1.0, radius)
    return np.array(bounds)
