"""Mean amounts, as a rate of orders times a size, whatever the shape of the sizes."""

import math
from typing import Any

import numpy as np

from service.core.effects import TINY
from service.core.families.base import Floats
from service.core.observation import Neighbours, Observation
from service.core.state import BanditState
from service.core.statistics.base import Figures, Statistic

# How many of an arm's own orders the spread and the shape of all arms' sizes count as.
_PRIOR_SIZE_SPREAD = 100.0
_PRIOR_SHAPE = 60.0
# Sizes are at first taken to have a variance of twice their squared mean.
_FIRST_SIZE_SPREAD, _FIRST_SIZES = 2.0, 3.0
_UNSEEN_ORDER_PLAYS = 15.0
_SHAPE_TOLERANCE = 3.0  # A squared number of standard errors, at which trust in a shape halves.


class Sizes(Statistic):
    """Each arm's amounts above 0: their number, and the sums of their roots, sizes and squares.

    With forgetting, an arm's row stands as of its round in `_as_of`.
    """

    name = "thompson-sizes"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self._sums: Floats = np.zeros((len(state.arms), 4))
        self._as_of: Floats = np.zeros(len(state.arms))

    def learn(self, arm: int, observation: Observation, neighbours: Neighbours) -> None:
        if not (size := abs(observation.value)):
            return
        decay, as_of, round_ = self.state.decay, int(self._as_of[arm]), observation.round
        if decay.half_life is not None and round_ > as_of:
            self._sums[arm] *= decay.weight(as_of, round_)
            self._as_of[arm] = as_of = round_
        weight = decay.weight(round_, as_of)
        self._sums[arm] += (weight, weight * math.sqrt(size), weight * size, weight * size**2)
        self.changed.add(arm)

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        self.learn(arm, observation, (None, None))

    def arms_added(self) -> None:
        added = len(self.state.arms) - len(self._as_of)
        self._sums = np.pad(self._sums, ((0, added), (0, 0)))
        self._as_of = np.pad(self._as_of, (0, added))

    def faded(self) -> Floats:
        """The sums as they count now."""
        if (half_life := self.state.half_life) is None:
            return self._sums
        return self._sums * np.exp2((self._as_of - self.state.round) / half_life)[:, None]

    def dump(self, part: int) -> Any:
        return [float(self._as_of[part]), *self._sums[part].tolist()]

    def load(self, part: int, data: Any) -> None:
        if part >= len(self._as_of):
            self.arms_added()
        self._as_of[part], *self._sums[part] = data

    def figures(self) -> Figures:
        return {"sums": self.faded().ravel().tolist()}


def estimate_amounts(
    state: BanditState, counts: Floats, exposures: Floats, means: Floats
) -> tuple[Floats, Floats, Floats]:
    """Estimates of the means, the exposures behind them, and their relative variances.

    Every arm starts with one order of the common size at the common rate.
    """
    sums = state.statistic(Sizes).faded() * (counts > TINY)[:, None]
    if state.stale:  # The sizes keep their shape, but only as many orders count as are fresh.
        sums = sums * np.minimum(means * exposures / (sums[:, 2] + TINY), 1.0)[:, None]
    orders, roots, totals, squares = sums.T
    sizes = totals / (orders + TINY) + TINY
    freedom = np.maximum(orders - 1, 0.0)
    scatter = np.maximum(squares / sizes**2 - orders, 0.0) * (freedom > 0)
    common = (scatter.sum() + _FIRST_SIZE_SPREAD * _FIRST_SIZES) / (freedom.sum() + _FIRST_SIZES)
    spreads = (scatter + _PRIOR_SIZE_SPREAD * common) / (freedom + _PRIOR_SIZE_SPREAD)

    # The mean root of heavy-tailed sizes is far steadier than their mean. Their shape leads from
    # one to the other, and an arm borrows the common one until its own orders overrule it.
    shapes = np.where(freedom > 0, sizes / ((roots / (orders + TINY)) ** 2 + TINY), 1.0)
    common_shape = 1 + max(orders.dot(shapes - 1), 0.0) / (freedom.sum() + 1)
    at_least_one = np.maximum(orders, 1.0)
    surprises = np.log(at_least_one / (1 + freedom / common_shape) / np.maximum(shapes, 1.0))
    trust = _PRIOR_SHAPE / (_PRIOR_SHAPE + orders)
    trust /= 1 + surprises**2 * orders / (common * _SHAPE_TOLERANCE + TINY)
    spreads -= trust * (2 - trust) * np.maximum(spreads - 4 * (common_shape - 1), 0.0)

    common_size = totals.sum() / (orders.sum() + TINY)
    exposure_per_order = (exposures.sum() + 2) / (orders.sum() + 1)
    steadied = means * exposures * np.exp(trust * surprises) + common_size
    exposures = exposures + exposure_per_order
    orders = orders + 1
    # The last term doubts that a few alike orders show all of an arm's spread.
    relative = (np.maximum(1 - orders / exposures, 0.0) + spreads + 1 / orders) / orders
    means = steadied / exposures
    if state.model.sign > 0:
        # An arm may have large orders that it has yet to show. However far behind it is, this
        # lets it lead with a draw of z = √(plays / 15).
        behind = np.log((means[counts > TINY].max() + TINY) / (means + TINY))
        relative += behind**2 * _UNSEEN_ORDER_PLAYS / exposures
    return means, exposures, relative
