"""Fits every memory to one arm's pairs of consecutive observations.

Under a memory with correlation ρ at a pair's gap, the later reward y has the expectation
μ + ρ·(x − μ). The sample mean will not do for μ, since the policy plays an arm while it is good;
weighted least squares on that equation is not misled.
"""

from array import array
from dataclasses import dataclass

import numpy as np

from service.core.arm import Evidence
from service.core.families.base import Floats
from service.core.model import Model
from service.core.policies.restless.memory import CLARITY, CORRELATIONS, MEMORIES, PERSISTENCE
from service.core.statistics.recency import GAP_CLASSES, MOMENTS, pair_sums

_PRIOR_OBSERVATIONS = 2.0
_LEAST_WEIGHT = 1e-100
_LEAST_CHANCE = 1e-9
# A variance below this share of the mean square has lost its digits in the sums.
_LEAST_RELATIVE_VARIANCE = 1e-10
# Least squares takes rare events for stronger evidence than they are.
_TRUST_PER_VARIANCE = 6.0
_HALF, _ONE = np.array(0.5), np.array(1.0)  # Numpy would convert plain floats on every call.


@dataclass(slots=True)
class Fit:
    """By memory: its log-likelihood, and the mean (total / weight) and variance that it implies.

    `observations` is how many independent ones the mean is worth. Rewards that have states are
    scaled to run from 0 to 1. With two states the variance follows from the mean, and is None.
    """

    log_likelihoods: Floats
    totals: Floats
    weights: Floats
    observations: Floats
    variances: Floats | None


def reward_scale(model: Model) -> tuple[float, float]:
    """The reward that is scaled to 0, and how far above it lies the one that is scaled to 1."""
    lowest = min(model.rewards, default=0.0)
    return lowest, max(model.rewards, default=1.0) - lowest


def _least_squares() -> Floats:
    """Turns the moments of each class of gap into five sums for each memory."""
    rho = CORRELATIONS
    weight, rest, zero = 1 / (1 - rho**2), 1 - rho, np.zeros_like(rho)
    correlation_time = 1 + 2 * rho / (1 - rho / CLARITY)
    table = [
        [weight * rest**2, zero, zero, zero, zero, zero],
        [zero, -weight * rest * rho, weight * rest, zero, zero, zero],
        [1 / correlation_time, zero, zero, zero, zero, zero],
        [zero, zero, zero, weight * rho**2, -2 * weight * rho, weight],
        [np.log(weight), zero, zero, zero, zero, zero],
    ]
    return np.array(table).transpose(0, 3, 2, 1).reshape(-1, GAP_CLASSES * MOMENTS)


def _moments(x: Floats, y: Floats) -> Floats:
    return np.array([np.ones_like(x), x, y, x * x, x * y, y * y])


def _transition_moments(rewards: Floats) -> Floats:
    return _moments(rewards.repeat(len(rewards)), np.tile(rewards, len(rewards)))


def _over_all_means(log_likelihoods: Floats, weights: Floats) -> Floats:
    """Laplace's method: a memory that leaves more means plausible is the likelier for it."""
    corrected: Floats = log_likelihoods - _HALF * np.log(weights)
    return corrected


_LEAST_SQUARES = _least_squares()


class TwoStateFitter:
    """Scores memories by their exact likelihood, which keeps rare events in proportion."""

    def __init__(self, rewards: tuple[float, ...]) -> None:
        scaled = np.array([0.0, 1.0] if rewards[0] < rewards[1] else [1.0, 0.0])
        x, y = np.tile(_transition_moments(scaled)[1:3], GAP_CLASSES)[:, :, None]
        rho = CORRELATIONS.repeat(4, axis=0)
        # A transition's chance is linear in μ.
        self._slopes = (2 * y - 1) * (1 - rho)
        self._intercepts = (2 * y - 1) * rho * x + (1 - y)
        # A chain that alternates cannot have a mean near either end.
        alternation = np.maximum(-PERSISTENCE, 0.0)
        self._least_means = alternation / (1 + alternation) + _LEAST_CHANCE
        self._most_means = 1 - self._least_means
        counts = self._all_counts()
        moments = np.kron(np.eye(GAP_CLASSES), _transition_moments(scaled))
        sums = _LEAST_SQUARES[: 3 * len(MEMORIES)] @ moments @ counts
        self._table = np.vstack([sums, counts])

    @staticmethod
    def _all_counts() -> Floats:
        """Turns pair sums, transitions and state counts into transitions by class of gap."""
        stored, transitions, states = np.split(
            np.eye(4 * GAP_CLASSES + 6), [4 * GAP_CLASSES, 4 * GAP_CLASSES + 4]
        )
        counts = stored.reshape(GAP_CLASSES, 4, -1).copy()
        counts[0] = transitions - counts[1:].sum(axis=0)
        # An observation with none before it is as good as one after an endless gap.
        counts[-1, :2] += states - transitions[:2] - transitions[2:]
        return counts.reshape(len(stored), -1)

    def __call__(
        self, evidence: Evidence, recency: "array[float]", half_life: float | None, spread: float
    ) -> Fit:
        tally, size = evidence.weighted, len(MEMORIES)
        pairs = pair_sums(recency, tally.as_of, half_life)
        sums = self._table.dot(np.frombuffer(pairs + tally.transitions + tally.state_counts))
        weights, totals = sums[:size], sums[size : 2 * size]
        observations, counts = sums[2 * size : 3 * size], sums[3 * size :]
        steadied = (totals + _HALF) / (weights + _ONE)
        seen = counts.nonzero()[0]
        chances = self._slopes.take(seen, 0)
        chances *= np.minimum(np.maximum(steadied, self._least_means), self._most_means)
        chances += self._intercepts.take(seen, 0)
        at_best_mean = counts.take(seen).dot(np.log(chances, chances))
        return Fit(_over_all_means(at_best_mean, weights), totals, weights, observations, None)


class MomentFitter:
    """Scores memories as if rewards were normal, for many states or none."""

    def __init__(self, model: Model) -> None:
        self._family, self._has_states = model.family, bool(model.rewards)
        self._rewards = rewards = np.array(model.rewards)
        self._lowest, self._width = reward_scale(model)
        self._of_transitions = _transition_moments(rewards)

    def __call__(
        self, evidence: Evidence, recency: "array[float]", half_life: float | None, spread: float
    ) -> Fit:
        """`spread` is the variance of the arm's rewards so far, for a model that gives none."""
        tally, width = evidence.weighted, self._width
        if self._has_states:
            usual_variance = width**2 / (4 * (len(self._rewards) - 1))
        elif self._family is None:
            usual_variance = spread
        else:
            usual_variance = float(self._family.variances(np.array([tally.mean]))[0])
        moments = self._all_moments(evidence, recency, half_life, usual_variance)
        weights, totals, observations, squares, sharpness = _LEAST_SQUARES.dot(
            moments.ravel()
        ).reshape(5, -1)
        means = totals / weights
        scatter = np.maximum(squares - means * totals, 0.0)
        count = tally.count + _PRIOR_OBSERVATIONS
        variances = (scatter + (_PRIOR_OBSERVATIONS * usual_variance + _LEAST_WEIGHT)) / count
        if scatter[0] <= _LEAST_RELATIVE_VARIANCE * squares[0]:
            trust, variances[:] = 0.0, _PRIOR_OBSERVATIONS * usual_variance / count
        elif self._has_states:
            trust = min(1.0, _TRUST_PER_VARIANCE * scatter[0] / tally.count / (4 * usual_variance))
        else:
            trust = 1.0
        at_best_mean = (sharpness - count * np.log(variances + _LEAST_WEIGHT)) / 2
        log_likelihoods = trust * _over_all_means(at_best_mean, weights)
        scaled = (totals - self._lowest * weights) / width
        return Fit(log_likelihoods, scaled, weights, observations, variances / width**2)

    def _all_moments(
        self, evidence: Evidence, recency: "array[float]", half_life: float | None, variance: float
    ) -> Floats:
        """The moments by class of gap, with the observations that recency leaves to the tally."""
        tally = evidence.weighted
        sums = np.frombuffer(pair_sums(recency, tally.as_of, half_life))
        moments = sums[: GAP_CLASSES * MOMENTS].reshape(GAP_CLASSES, MOMENTS)
        paired = moments.sum(axis=0)
        if self._has_states:
            stored, paired = paired, self._of_transitions.dot(tally.transitions)
            moments[0] = paired - stored
        count, total = tally.count - paired[0], tally.total - paired[2]
        if count > _LEAST_RELATIVE_VARIANCE * tally.count:
            if self._has_states:
                squares = (self._rewards**2).dot(tally.state_counts) - paired[5]
            else:
                squares = total * total / count + max(count - 1, 0) * variance
            moments[-1] += (count, 0, total, 0, 0, squares)
        return moments
