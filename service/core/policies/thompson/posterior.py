"""A plausible value of each arm's stationary mean, drawn afresh every round.

For a draw z, it is the y on z's side of the arm's mean with n·D(mean‖y) = z²/2. With a normal z
that is close to a posterior draw in any family, and D allows for streaks. When the dynamics are
learned, D is a coin's and n is what the arm's rewards are worth in independent tosses. The mean
and n are those of an `Adjustment`.

The constants were tuned for mean regret on random instances of many kinds, and carry no proof.
"""

from functools import partial

import numpy as np

from service.core.families.base import Floats
from service.core.families.iid import Bernoulli, Gaussian
from service.core.policies.arm_table import ArmTable
from service.core.policies.pending import Bounds, allow_for_pending
from service.core.policies.thompson.adjustment import Adjustment, Refits
from service.core.state import BanditState

# Made-up observations of every bounded arm: some at the mean of all rewards so far, which is
# close to the leaders', so that a bad start is forgiven, and some at the middle of the range.
_PRIOR_AT_COMMON_MEAN = 2.0
_PRIOR_AT_MIDDLE = 2.0

_UPWARD_SCALE = 0.8
_DOWNWARD_SCALE = 0.25
_TAIL = 5.0
_MOST_RADIUS = np.array(1000.0)
_ROUNDING = 1e-9
_COIN, _NORMAL = Bernoulli(), Gaussian(1.0)

Beliefs = tuple[Bounds, Floats, Floats]
"""How a mean moves by a divergence, then each arm's mean and its number of observations."""


def signed_divergences(generator: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """Draws of ±z²/2, for a z narrower than a normal one.

    A low draw only benches a leader for nothing, so those shrink most. High draws regain their
    full size in the tail, on which an arm with a very unlucky past depends.
    """
    normal = generator.standard_normal(shape)
    squares = normal * normal
    scales = np.where(normal > 0, _UPWARD_SCALE, _DOWNWARD_SCALE)
    scales += (1 - _UPWARD_SCALE) * squares / (squares + _TAIL**2)
    return np.copysign(squares * scales * scales / 2, normal)


def _amount_bounds(means: Floats, radii: Floats) -> Floats:
    """The logarithm of a mean amount is taken to be normal, whatever the amounts' own shape."""
    distances = np.sqrt(2 * np.minimum(np.abs(radii), _MOST_RADIUS))
    found: Floats = means * np.exp(np.copysign(distances, radii * means))
    return found


def _coin_bounds(lowest: float, highest: float, means: Floats, radii: Floats) -> Floats:
    width = highest - lowest
    return lowest + width * _COIN.rough_bounds((means - lowest) / width, radii)


def beliefs(state: BanditState, table: ArmTable, fit: Adjustment) -> Beliefs:
    """Refresh `table` first."""
    model, (means, exposures, observations) = state.model, fit.applied(state, table)
    bounds: Bounds = _amount_bounds if model.amounts else (model.family or _NORMAL).rough_bounds
    if not model.has_states and not table.waiting:
        return bounds, means, observations

    total, count, seen = float(exposures.dot(means)), float(exposures.sum()), means
    prior = _PRIOR_AT_COMMON_MEAN + _PRIOR_AT_MIDDLE
    if model.has_states:
        lowest, highest = min(model.rewards), max(model.rewards)
        if model.family is None:
            bounds = partial(_coin_bounds, lowest, highest)
        # If every reward was the highest, the prior would favour the most played arm.
        top = highest - _ROUNDING * (highest - lowest)
        if total >= top * count and table.total(table.means) >= top * table.total():
            return _NORMAL.bounds, np.zeros(len(means)), np.ones(len(means))
        middle = (lowest + highest) / 2
        made_up = _PRIOR_AT_COMMON_MEAN * (total + 2 * middle) / (count + 2)
        made_up += _PRIOR_AT_MIDDLE * middle
        with_prior = observations + prior
        means, observations = (observations * means + made_up) / with_prior, with_prior
    if table.waiting:
        pending = table.awaited / (table.observations + prior)
        means, observations = allow_for_pending(
            bounds, means, observations, pending, total / count, seen
        )
    return bounds, means, observations


def present_beliefs(state: BanditState) -> tuple[ArmTable, Beliefs]:
    """Worked out afresh, with a new fit if one is due. It changes nothing."""
    table = ArmTable(fresh=True)
    table.refresh(state)
    return table, beliefs(state, table, state.statistic(Refits).current(even_if_due=False))
