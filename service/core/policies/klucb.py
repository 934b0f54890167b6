"""KL-UCB (Garivier and Cappé, COLT 2011), with the family's divergence rate."""

import math
from collections.abc import Set

import numpy as np

from service.core.errors import InvalidModel
from service.core.families.base import Family, Floats
from service.core.policies.arm_table import ArmTable
from service.core.policies.base import Abilities, Policy, Request, Slate, exploration_budget
from service.core.policies.round_robin import DEFAULT_LOGLOG_WEIGHT

# The fastest way to the highest bounds: arm by arm, all at once, and then through a screen.
_MOST_ARMS_ONE_BY_ONE = 64
_MOST_ARMS_AT_ONCE = 200
_ROUNDING_ALLOWANCE = 1.001
# A bracket serves while an arm's radius stays within this factor of what it was...
_DRIFT = 1.01
# ...and, under forgetting, for at least so many rounds.
_ROUNDS_OF_FADING = 16
# Both are far above the error with which a family solves for a bound.
_RADIUS_MARGIN = 1.002
_BOUND_MARGIN = 1e-6


class KLUCB(Policy):
    """Plays the arms with the highest upper bounds U. `loglog_weight` is the c of g(t).

    >>> from markov_bandit import Bandit, Bernoulli, Model
    >>> bandit = Bandit(Model(Bernoulli(), (0, 1)), KLUCB(), arms=3)
    >>> for _ in range(100):
    ...     decision = bandit.decide()
    ...     bandit.reward(decision, value=decision.arms == [2])
    >>> [arm.usage.plays for arm in bandit.arms]
    [1, 1, 98]
    """

    abilities = Abilities(needs_transitions=True, explores_widely=True)

    def __init__(self, loglog_weight: float = DEFAULT_LOGLOG_WEIGHT) -> None:
        self._loglog_weight = loglog_weight
        self._table = ArmTable()
        self._screen: BoundScreen | None = None

    def select(self, request: Request) -> Slate:
        state, excluded, table = request.state, request.excluded, self._table
        family, arms = state.model.family, len(state.arms)
        if family is None:
            raise InvalidModel("klucb needs the model's transitions")
        table.refresh(state)
        radii = exploration_budget(state.clock(), self._loglog_weight) / table.observations
        if arms <= _MOST_ARMS_ONE_BY_ONE:
            favourites = table.best(table.means, state.plays, excluded)
            bounds = _bounds_that_matter(family, table.means.tolist(), radii.tolist(), favourites)
        elif arms <= _MOST_ARMS_AT_ONCE:
            bounds = family.bounds(table.means, radii)
        else:
            if self._screen is None or len(self._screen.means) != arms:
                self._screen = BoundScreen(family, arms, state.half_life)
            bounds = self._screen.bounds(table, radii, state.plays, excluded)
        return Slate(table.best(bounds, state.plays, excluded))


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


class BoundScreen:
    """For thousands of arms: keeps a floor and a ceiling for each bound, which grows with radius.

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
