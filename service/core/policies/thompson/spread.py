"""How much each arm's rewards vary, where the model does not say or the data disagree with it."""

import numpy as np

from service.core.families.base import Floats
from service.core.policies.thompson.strata import TINY

# How many of an arm's own observations the other arms' spread counts as.
_PRIOR_DISPERSION = 10.0
_PRIOR_VARIANCE = 3.0
_PRIOR_SIZE_SPREAD = 100.0
_PRIOR_SHAPE = 60.0
# Sizes are at first taken to have a variance of twice their squared mean.
_FIRST_SIZE_SPREAD, _FIRST_SIZES = 2.0, 3.0
_UNSEEN_ORDER_PLAYS = 15.0
_SHAPE_TOLERANCE = 3.0  # A squared number of standard errors, at which trust in a shape halves.


def dispersions(scatter: Floats, counts: Floats, allowed: Floats) -> Floats:
    """How many times the variance that its family allows each arm shows, and at least 1."""
    freedom = np.maximum(counts - 1, 0.0) * (allowed > 0)
    ratios = scatter / (allowed + TINY) * (freedom > 0)
    common = (ratios.sum() + 2) / (freedom.sum() + 2)
    own = (ratios + _PRIOR_DISPERSION * common) / (freedom + _PRIOR_DISPERSION)
    found: Floats = np.maximum(own, 1.0)
    return found


def variances(scatter: Floats, counts: Floats, scores: Floats) -> Floats:
    """Each arm's variance, starting from that of all the arms.

    An arm's distance below the best counts as one observation, since a single low reward may come
    from a wide spread.
    """
    observed, freedom = counts > TINY, np.maximum(counts - 1, 0.0)
    behind = np.where(observed, scores[observed].max() - scores, 0.0) ** 2
    common = (scatter.sum() + behind.sum() / observed.sum()) / (freedom.sum() + 1)
    own = (scatter + _PRIOR_VARIANCE * common + behind) / (freedom + _PRIOR_VARIANCE + 1)
    found: Floats = own + TINY
    return found


def amounts(sums: Floats, exposures: Floats, means: Floats) -> tuple[Floats, Floats, Floats]:
    """Estimates of mean amounts, the exposures behind them, and their relative variances.

    An amount is a rate of orders times a size, and `sums` are those of `Sizes`. Every arm starts
    with one order of the common size at the common rate.
    """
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
    return steadied / exposures, exposures, relative


def unseen_orders(means: Floats, exposures: Floats, counts: Floats) -> Floats:
    """A relative variance for large orders that an arm has yet to show.

    However far behind an arm is, it then needs a draw of no more than z = √(plays / 15) to lead.
    """
    behind = np.log((means[counts > TINY].max() + TINY) / (means + TINY))
    found: Floats = behind**2 * _UNSEEN_ORDER_PLAYS / exposures
    return found
