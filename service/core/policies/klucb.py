"""KL-UCB (Garivier and Cappé, COLT 2011), with the family's divergence rate."""

import numpy as np

from service.core.errors import InvalidModel
from service.core.families.base import Family, Floats
from service.core.policies.arm_table import ArmTable
from service.core.policies.base import Request, Slate, SlatePolicy, exploration_budget
from service.core.policies.bound_screen import BoundScreen
from service.core.policies.round_robin import DEFAULT_LOGLOG_WEIGHT

# The fastest way to the highest bounds: arm by arm, all at once, and then through a screen.
_MOST_ARMS_ONE_BY_ONE = 64
_MOST_ARMS_AT_ONCE = 200
_ROUNDING_ALLOWANCE = 1.001


class KLUCB(SlatePolicy):
    """Plays the arms with the highest upper bounds U. `loglog_weight` is the c of g(t).

    >>> from markov_bandit import Bandit, Bernoulli, Model
    >>> bandit = Bandit(Model(Bernoulli(), (0, 1)), KLUCB(), arms=3)
    >>> for _ in range(100):
    ...     decision = bandit.decide()
    ...     bandit.reward(decision, value=decision.arms == [2])
    >>> [arm.usage.plays for arm in bandit.arms]
    [1, 1, 98]
    """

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
