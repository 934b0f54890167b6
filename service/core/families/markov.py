"""The exponential family of Markov chains that one matrix and one reward function generate."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from service.core.errors import InvalidModel
from service.core.families.base import Family, Floats
from service.core.families.chains import advantages, reachable, stationary_law
from service.core.families.rate_table import RateTable, RoughBounds, tabulate
from service.core.families.tilting import Tilting

MAX_STATES = 64
ROW_SUM_TOLERANCE = 0.02
_SMALLEST = 1e-100
_PROMISED_ERROR = 1e-6
_LONGEST_ACCURATE_STREAK = 1e8


class MarkovFamily(Family):
    """All tiltings P_θ(x,y) ∝ P(x,y)·exp(θ·f(y))·v_θ(y) of an irreducible chain.

    `transitions` is the paper's P and `rewards` its f. Every member generates the same family.
    The rate function is tabulated once, here; no later answer depends on earlier calls.

    >>> sticky = MarkovFamily([[0.95, 0.05], [0.05, 0.95]], [0, 1])
    >>> round(sticky.divergence(0.2, 0.6), 6)
    0.018056
    """

    def __init__(self, transitions: ArrayLike, rewards: ArrayLike) -> None:
        self.rewards = _checked_rewards(rewards)
        self.transitions = _checked_transitions(transitions, len(self.rewards))
        self._tilting = tilting = Tilting(self.transitions, self.rewards)
        self.lowest, self.highest, self._width = tilting.lowest, tilting.highest, tilting.width
        law = stationary_law(self.transitions)
        self.stationary_mean = self.lowest + self._width * float(law @ tilting.rewards)
        points, error = tabulate(tilting)
        self._table = RateTable(points)
        self._thetas, self._knots = points["theta"].copy(), points["mean"].copy()
        self._correlation_times = points["variance"] / np.maximum(points["spread"], 1e-300)
        self.start_up = self._start_up()
        self.warnings = (
            *_doeblin_warnings(self.transitions, self.rewards),
            *self._accuracy_warnings(error),
        )

    def divergence(self, x: float, y: float) -> float:
        lowest, width = self.lowest, self._width
        x, y = (x - lowest) / width, (y - lowest) / width
        x = 0.0 if x < 0.0 else 1.0 if x > 1.0 else x
        if 0.0 < y < 1.0:
            return self._table.divergence(x, y)
        return 0.0 if x == (y > 0.0) else math.inf

    def bounds(self, means: Floats, radii: Floats) -> Floats:
        means = self._clamped(means)
        scaled = (means - self.lowest) / self._width
        found = self._table.bounds(scaled, radii)
        moved = self._clamped(means + (found - scaled) * self._width)
        return np.where(found >= 1, self.highest, np.where(found <= 0, self.lowest, moved))

    def upper_bound(self, mean: float, observations: float, budget: float) -> float:
        lowest, highest, width = self.lowest, self.highest, self._width
        mean = lowest if mean < lowest else highest if mean > highest else mean
        scaled = (mean - lowest) / width
        found = self._table.upper_bound(scaled, budget / observations if observations else math.inf)
        bound = mean + (found - scaled) * width
        return bound if found < 1.0 and bound < highest else highest

    def rough_bounds(self, means: Floats, radii: Floats) -> Floats:
        return self._rough_bounds(means, radii)

    def variances(self, means: Floats) -> Floats:
        return np.asarray(self._width**2 / self._table.at(self._scaled(means))[2])

    def correlation_times(self, means: Floats) -> Floats:
        return np.asarray(np.interp(self._scaled(means), self._knots, self._correlation_times))

    def mean(self, theta: float) -> float:
        """μ(θ), the stationary mean of a member."""
        point = self._tilting.points(self._scaled_theta(theta))[0]
        return min(self.lowest + self._width * float(point["mean"]), self.highest)

    def theta(self, mean: float) -> float:
        """The θ of the member with that stationary mean."""
        if not self.lowest < mean < self.highest:
            raise InvalidModel(
                f"no chain of this family has the mean {mean:g}; "
                f"means lie strictly between {self.lowest:g} and {self.highest:g}"
            )
        return float(self.thetas(np.array([mean]))[0])

    def thetas(self, means: Floats) -> Floats:
        """θ for many means. It stays finite at the ends of the range."""
        return np.asarray(self._table.at(self._scaled(means))[1] / self._width)

    def member(self, theta: float) -> Floats:
        """P_θ."""
        return np.asarray(self._tilting.members(self._scaled_theta(theta))[0][0])

    def member_with_mean(self, mean: float) -> Floats:
        return self.member(self.theta(mean))

    def nearest_members(self, means: Floats) -> Floats:
        """Members for many sample means, even on or beyond an end, to about three digits."""
        places = np.interp(self._scaled(means), self._knots, np.arange(len(self._knots)))
        below = np.minimum(places.astype(int), len(self._knots) - 2)
        needed, index = np.unique(np.stack([below, below + 1]), return_inverse=True)
        members = self._tilting.members(self._thetas[needed])[0]
        shares = (places - below)[:, None, None]
        return np.asarray((1 - shares) * members[index[0]] + shares * members[index[1]])

    @cached_property
    def _rough_bounds(self) -> RoughBounds:
        return RoughBounds(self)

    def _clamped(self, means: Floats) -> Floats:
        return np.minimum(np.maximum(means, self.lowest), self.highest)

    def _scaled(self, means: Floats) -> Floats:
        return (self._clamped(means) - self.lowest) / self._width

    def _scaled_theta(self, theta: float) -> Floats:
        """Beyond the table's range the mean no longer moves."""
        if math.isnan(theta):
            raise InvalidModel("theta must be a number")
        return np.array([min(max(theta * self._width, self._thetas[0]), self._thetas[-1])])

    def _start_up(self) -> float:
        """The most that one first state earns over another, up to one pass through the states.

        Sticky chains can gain more, but their divergence already makes a long stay cheap.
        """
        means = np.linspace(0.02, 0.98, 9)
        chains, laws = self._tilting.members(self._table.at(means)[1])
        expected = chains @ self._tilting.rewards
        gains = expected - (laws * expected).sum(axis=1, keepdims=True)
        largest = float(np.ptp(advantages(chains, laws, gains), axis=1).max())
        return min(self._width * largest, (len(self.rewards) - 1) * float(np.ptp(self.rewards)))

    def _accuracy_warnings(self, error: float) -> list[str]:
        warnings = []
        if self._correlation_times.max() > _LONGEST_ACCURATE_STREAK:
            warnings.append(
                "Some chains of this family switch between groups of states less than once in "
                "100 million plays. Rounding blurs such chains, so near their means divergences "
                "and bounds may have fewer than six correct digits."
            )
        if error > _PROMISED_ERROR:
            warnings.append(
                "This family is too irregular to tabulate in full, so bounds may be off by about "
                f"{error:.0e} of the range of values. Fewer states would avoid that."
            )
        return warnings


def _checked_rewards(rewards: ArrayLike) -> Floats:
    values = _numbers(rewards, "rewards must be a list of numbers, one for each state")
    if values.ndim != 1 or not 2 <= len(values) <= MAX_STATES:
        raise InvalidModel(f"a Markov model needs 2 to {MAX_STATES} states, each with one reward")
    if not (np.abs(values) <= 1 / _SMALLEST).all():
        raise InvalidModel(f"rewards must be finite, and at most {1 / _SMALLEST:g} in magnitude")
    if np.ptp(values) < _SMALLEST:
        raise InvalidModel("rewards are constant, so no arm can be better; give two that differ")
    return values


def stochastic_matrix(transitions: ArrayLike, states: int) -> Floats:
    """A matrix whose rows sum to 1. Messages count rows and states from 1."""
    shape = f"transitions must be {states} rows of {states} numbers, one for each state"
    matrix = _numbers(transitions, shape)
    if matrix.shape != (states, states):
        raise InvalidModel(shape)
    for number, row in enumerate(matrix, start=1):
        if not (np.isfinite(row) & (row >= 0)).all():
            raise InvalidModel(f"row {number} of transitions has a negative or non-finite entry")
        if ((row > 0) & (row < _SMALLEST)).any():
            raise InvalidModel(
                f"row {number} of transitions has an entry below {_SMALLEST:g}; write it as 0"
            )
        total = sum(row.tolist())
        if abs(total - 1) > ROW_SUM_TOLERANCE + 1e-12:
            raise InvalidModel(
                f"row {number} of transitions sums to {total:g}; "
                f"each row must sum to 1, within {ROW_SUM_TOLERANCE}"
            )
        row /= total
    return matrix


def _checked_transitions(transitions: ArrayLike, states: int) -> Floats:
    """A stochastic matrix that is also irreducible."""
    matrix = stochastic_matrix(transitions, states)
    cut_off = np.argwhere(~(reachable(matrix > 0) | np.eye(states, dtype=bool))) + 1
    if len(cut_off):
        source, target = cut_off[0]
        raise InvalidModel(
            f"transitions are reducible: the state of row {source} never leads to that of row "
            f"{target}; give every state some way to reach every other"
        )
    return matrix


def _doeblin_warnings(transitions: Floats, rewards: Floats) -> list[str]:
    """The paper's condition on the states of lowest reward, and on those of highest."""
    failing = [
        name
        for name, reward in (("lowest", rewards.min()), ("highest", rewards.max()))
        if not _is_doeblin(transitions, np.flatnonzero(rewards == reward).tolist())
    ]
    if not failing:
        return []
    return [
        f"The transitions fail the Doeblin condition at the {' and the '.join(failing)} reward: "
        "the states with that reward must lead to each other directly, and every other state to "
        "one of them in one step. The model works, but the finite-time regret theorem does not "
        "cover it."
    ]


def _is_doeblin(transitions: Floats, chosen: list[int]) -> bool:
    into_chosen = transitions[:, chosen] > 0
    return bool(into_chosen.any(axis=1).all() and reachable(into_chosen[chosen]).all())


def _numbers(values: ArrayLike, complaint: str) -> Floats:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InvalidModel(complaint) from None
