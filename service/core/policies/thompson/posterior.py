"""A plausible value of each arm's stationary mean, drawn afresh every round.

For a draw z, it is the y on z's side of the arm's mean with n·D(mean‖y) = z²/2. With a normal z
that is close to a posterior draw in any family, and D allows for streaks. When the dynamics are
learned, D is a coin's and n is what the arm's rewards are worth in independent tosses. The mean
and n are those of an `Adjustment`.

The constants were tuned for mean regret on random instances of many kinds, and carry no proof.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from service.core.families.base import Floats
from service.core.families.iid import Bernoulli, Gaussian
from service.core.model import Model
from service.core.policies.arm_table import ArmTable
from service.core.policies.pending import Bounds, allow_for_pending
from service.core.policies.thompson.adjustment import Refits
from service.core.state import BanditState, Changes
from service.core.statistics.base import Statistic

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
# Beliefs are renewed once any arm's plays and rewards have grown by this share of its evidence.
_GROWTH, _MOST_GAP = 1 / 16, 256
_ARMS_PER_GAP = 16  # With many arms, storing them takes as long as that many decisions.


@dataclass(frozen=True)
class Beliefs:
    """By arm: its mean, the observations behind that, and 1 if it is active and observed."""

    means: Floats
    observations: Floats
    open: Floats

    def bounds(self, model: Model, divergences: Floats) -> Floats:
        """The means at those signed divergences, which have a column for each arm."""
        radii = divergences / self.observations
        means = np.full(radii.shape, self.means)
        return _bounds_of(model)(means.ravel(), radii.ravel()).reshape(radii.shape)

    @cached_property
    def scale(self) -> float:
        return float(np.abs(self.means * self.open).max()) or 1.0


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


def _bounds_of(model: Model) -> Bounds:
    if model.has_states and model.family is None:
        return partial(_coin_bounds, *model.score_range)
    return _amount_bounds if model.amounts else (model.family or _NORMAL).rough_bounds


def present_beliefs(state: BanditState, table: ArmTable | None = None) -> Beliefs:
    """Worked out afresh, with a new fit if one is due. It changes no statistic."""
    model, table = state.model, table or ArmTable(fresh=True)
    table.refresh(state)
    fit = state.statistic(Refits).current(even_if_due=False)
    means, exposures, observations = fit.applied(state, table)
    total, count, seen = float(exposures.dot(means)), float(exposures.sum()), means
    prior = _PRIOR_AT_COMMON_MEAN + _PRIOR_AT_MIDDLE
    if model.has_states:
        lowest, highest = model.score_range
        middle, top = (lowest + highest) / 2, highest - _ROUNDING * (highest - lowest)
        # If every reward was the highest, the prior would favour the most played arm.
        if total >= top * count and table.total(table.means) >= top * table.total():
            return Beliefs(np.full(len(means), middle), np.ones(len(means)), table.open.copy())
        made_up = _PRIOR_AT_COMMON_MEAN * (total + 2 * middle) / (count + 2)
        made_up += _PRIOR_AT_MIDDLE * middle
        with_prior = observations + prior
        means, observations = (observations * means + made_up) / with_prior, with_prior
    if table.waiting:
        pending = table.awaited / (table.observations + prior)
        means, observations = allow_for_pending(
            _bounds_of(model), means, observations, pending, total / count, seen
        )
    return Beliefs(means.copy(), observations.copy(), table.open.copy())


class StoredBeliefs(Statistic):
    """Working beliefs out costs as much as several decisions, so they serve until they are stale.

    They are stored, so that a restart or another replica draws from the same.
    """

    name = "thompson-beliefs"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self._table, self._changes = ArmTable(fresh=True), Changes()
        self._beliefs: Beliefs | None = None
        self._terms: list[int] = []
        self._due: list[float] = []  # By arm, in plays and rewards.
        self._not_before = 0.0  # The same for all arms together.
        self._is_stale = False

    def current(self) -> Beliefs:
        """Call it only for a decision, whose transaction then stores any new ones."""
        state = self.state
        terms = [len(state.arms), state.active_arms, state.observed_arms, state.stale_before]
        if self._beliefs is None or terms != self._terms:
            return self._renew(terms)
        for position in self._changes.take(state):
            arm = state.arms[position]
            if arm.usage.plays + arm.evidence.lifetime.count >= self._due[position]:
                self._is_stale = True
            if self._beliefs.open[position] and not arm.usage.active:
                return self._renew(terms)
        if self._is_stale and state.round + state.observations >= self._not_before:
            return self._renew(terms)
        return self._beliefs

    def dump(self, part: int) -> Any:
        assert self._beliefs is not None
        columns = self._beliefs.means, self._beliefs.observations, self._beliefs.open
        return [self._terms, self._due, self._not_before, *(each.tolist() for each in columns)]

    def load(self, part: int, data: Any) -> None:
        self._terms, self._due, self._not_before, *columns = data
        self._beliefs = Beliefs(*map(np.array, columns))
        self._changes, self._is_stale = Changes(), False

    def convert(self, earlier: Any) -> bool:
        return True  # The next decision makes new ones.

    def _renew(self, terms: list[int]) -> Beliefs:
        state, table = self.state, self._table
        self._beliefs, self._terms, self._is_stale = present_beliefs(state, table), terms, False
        gaps = np.minimum(_GROWTH * (table.observations + table.awaited), _MOST_GAP)
        self._due = (table.events + gaps + 1).tolist()
        self._not_before = state.round + state.observations + len(state.arms) // _ARMS_PER_GAP
        self.changed.add(0)
        return self._beliefs
