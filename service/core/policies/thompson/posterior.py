"""A plausible value of each arm's stationary mean, drawn afresh every round.

For a draw z, it is the y on z's side of the arm's mean with n·D(mean‖y) = z²/2. With a normal z
that is close to a posterior draw in any family, and D allows for streaks. When the dynamics are
learned, D is a coin's and n is what the arm's rewards are worth in independent tosses. Without
states, the mean and n are those of an `Adjustment`.

The constants were tuned for mean regret on random instances of many kinds, and carry no proof.
"""

import numpy as np

from service.core.effects import paces, scatter_and_movement
from service.core.families.base import Family, Floats
from service.core.families.iid import Bernoulli, Gaussian
from service.core.policies.arm_table import ArmTable
from service.core.policies.pending import Bounds, allow_for_pending
from service.core.policies.thompson.adjustment import Adjustment, Refits
from service.core.state import BanditState, Changes

# Made-up observations of every bounded arm: some at the mean of all rewards so far, which is
# close to the leaders', so that a bad start is forgiven, and some at the middle of the range.
_PRIOR_AT_COMMON_MEAN = 2.0
_PRIOR_AT_MIDDLE = 2.0

_UPWARD_SCALE = 0.8
_DOWNWARD_SCALE = 0.25
_TAIL = 5.0
_LEAST_EXPOSURE = np.array(1e-100)
_MOST_RADIUS = np.array(1000.0)
_ROUNDING = 1e-9
# Streaks also leave fewer independent rewards to gain from, so less exploring pays: only this
# share of the variance that they add is counted.
_CAUTION = 0.7
_FASTEST_PACE = 1.5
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


class _Streaks:
    """What each arm's rewards are worth when its dynamics are learned. See `effects.paces`."""

    def __init__(self, rewards: tuple[float, ...], arms: int) -> None:
        self._lowest, self._width = min(rewards), max(rewards) - min(rewards)
        self._rewards = self.scaled(np.array(rewards))
        self._scatter: Floats = np.zeros(arms)
        self._movement: Floats = np.zeros(arms)
        self._variances: Floats = np.zeros(arms)
        self._measured_at = [0.0] * arms
        self._changes = Changes()
        self.arms = arms

    def scaled(self, rewards: Floats) -> Floats:
        if self._lowest == 0 and self._width == 1:
            return rewards
        return (rewards - self._lowest) / self._width

    def independent(
        self, state: BanditState, table: ArmTable, means: Floats, counts: Floats
    ) -> Floats:
        """For each arm, the number of coin tosses that would tell as much about its scaled mean."""
        self._refresh(state)
        scatter, movement = self._scatter, self._movement
        if table.weights is not None:
            scatter, movement = scatter * table.weights, movement * table.weights
        pace = np.minimum(paces(scatter, movement), _FASTEST_PACE)
        worth = pace / (2 * _CAUTION - (2 * _CAUTION - 1) * pace)  # 1 / (1 + caution·(2/pace − 2))
        observations: Floats = counts * worth
        if len(self._rewards) > 2:
            # Middling states scatter less than a coin. The 1 allows for an extreme not yet seen.
            coin_scatter = observations * _COIN.variances(means)
            observations *= (coin_scatter + 1.0) / (self._variances * observations + 1.0)
        return observations

    def _refresh(self, state: BanditState) -> None:
        for position in self._changes.take(state):
            arm = state.arms[position]
            count = arm.evidence.lifetime.count * arm.usage.active
            if count != self._measured_at[position]:
                self._measured_at[position] = count
                tally = arm.evidence.weighted
                self._scatter[position], self._movement[position] = (
                    scatter_and_movement(tally, self._rewards) if count else (0.0, 0.0)
                )
                self._variances[position] = count and self._scatter[position] / tally.count


class Posterior:
    """Beliefs follow from the arms' present statistics alone."""

    def __init__(self) -> None:
        self._streaks: _Streaks | None = None

    def beliefs(self, state: BanditState, table: ArmTable, fit: Adjustment) -> Beliefs:
        """With learned dynamics, rewards are scaled to run from 0 to 1. Refresh `table` first."""
        model, family = state.model, state.model.family
        means = plain_means = table.means
        counts = observations = table.observations
        if not fit.changes_nothing:
            means, counts = _adjusted(state, table, fit)
            observations = counts * fit.worth
        if family is None and model.has_states:
            if self._streaks is None or self._streaks.arms != len(means):
                self._streaks = _Streaks(model.rewards, len(means))
            family, scaled = _COIN, self._streaks.scaled
            means, plain_means = scaled(means), scaled(plain_means)
            observations = self._streaks.independent(state, table, means, observations)
        bounds: Bounds = _amount_bounds if model.amounts else (family or _NORMAL).rough_bounds
        if not model.has_states and not table.waiting:
            return bounds, means, observations

        total, count, seen = float(counts.dot(means)), table.sum(counts), means
        if family is not None and model.has_states:
            if _always_highest(family, table, plain_means, total / count):
                return _NORMAL.bounds, np.zeros(len(means)), np.ones(len(means))
            middle = (family.lowest + family.highest) / 2
            common = (total + 2 * middle) / (count + 2)
            made_up = _PRIOR_AT_COMMON_MEAN * common + _PRIOR_AT_MIDDLE * middle
            with_prior = observations + (_PRIOR_AT_COMMON_MEAN + _PRIOR_AT_MIDDLE)
            means, observations = (observations * means + made_up) / with_prior, with_prior
        if table.waiting:
            pending = table.awaited / (
                table.observations + (_PRIOR_AT_COMMON_MEAN + _PRIOR_AT_MIDDLE)
            )
            means, observations = allow_for_pending(
                bounds, means, observations, pending, total / count, seen
            )
        return bounds, means, observations


def present_beliefs(state: BanditState) -> tuple[ArmTable, Beliefs]:
    """Worked out afresh, with a new fit if one is due. It changes nothing."""
    table = ArmTable(fresh=True)
    table.refresh(state)
    fit = state.statistic(Refits).fresh()
    return table, Posterior().beliefs(state, table, fit)


def _adjusted(state: BanditState, table: ArmTable, fit: Adjustment) -> tuple[Floats, Floats]:
    """Each arm's mean and exposure."""
    exposures, more_exposures, more_totals = (
        table.observations * fit.seen,
        fit.exposures,
        fit.totals,
    )
    if state.half_life is not None or table.closed:
        weights = table.open * state.weight(fit.round)
        more_exposures, more_totals = more_exposures * weights, more_totals * weights
    exposures = np.maximum(exposures + more_exposures, _LEAST_EXPOSURE)
    return (table.observations * (table.means + fit.shifts) + more_totals) / exposures, exposures


def _always_highest(family: Family, table: ArmTable, means: Floats, common: float) -> bool:
    """Whether every reward was the highest. The prior would then favour the most played arm."""
    top = family.highest - _ROUNDING * (family.highest - family.lowest)
    return common >= top and table.total(means) >= top * table.total()
