"""How an arm's rewards depend on each other over time, and which such memory each arm follows.

A memory says that two rewards g rounds apart have the correlation ρ = `clarity`·`persistence`^g.
With a clarity of 1 the last reward tells all, as in a Markov chain. With less, rewards are noisy
readings of a drifting level, which also stands in for a memory longer than a chain's.

After a reward x, the next has the expectation μ + ρ·(x − μ). The sample mean overstates μ, since
the policy plays an arm while it is good, so μ is fitted by weighted least squares on that equation.
"""

from array import array
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from service.core.arm import Evidence
from service.core.families.base import Floats
from service.core.model import Model
from service.core.statistics.recency import GAP_CLASSES, LONGEST_GAPS, MOMENTS, pair_sums

_STICKY = (0.05, 0.15, 0.3, 0.5, 0.65, 0.8, 0.88, 0.94, 0.97, 0.985, 0.994, 0.998)
_ALTERNATING = (-0.2, -0.4, -0.6, -0.8, -0.95)
_NOISY = [(a, r) for a in (0.15, 0.35, 0.6, 0.8, 0.92) for r in (0.8, 0.93, 0.98, 0.995)]

MEMORIES = [(1.0, r) for r in (0.0, *_STICKY, *_ALTERNATING)] + _NOISY
"""Pairs of clarity and persistence. The first is no memory at all."""

_PRIOR = np.array([4.0] + [1.0] * len(_STICKY) + [0.3] * len(_ALTERNATING) + [0.45] * len(_NOISY))
_PRIOR /= _PRIOR.sum()
_NEIGHBOURHOOD = 0.1
_SHARE_UNLIKE_THE_REST = 0.15

CLARITY, PERSISTENCE = np.array(MEMORIES).T


def _correlations() -> Floats:
    rows = []
    for shorter, longest in pairwise((0, *LONGEST_GAPS)):
        gaps = np.arange(shorter + 1, longest + 1)
        rows.append(np.average(PERSISTENCE ** gaps[:, None], axis=0, weights=1 / gaps))
    return np.asarray([*rows, np.zeros(len(MEMORIES))] * CLARITY)


CORRELATIONS = _correlations()
"""By class of gap and by memory."""


def _distances() -> Floats:
    """How differently two memories forecast. Short gaps matter most."""
    weights = 1 / np.array([0.5, *range(2, len(CORRELATIONS) + 1)])
    differences = CORRELATIONS[:, :, None] - CORRELATIONS[:, None, :]
    return np.asarray(np.sqrt(np.tensordot(weights, differences**2, 1)))


def _priors_by_common() -> Floats:
    """Row m is the prior over an arm's memories, if m is the commonest among the arms."""
    near = np.exp(-_DISTANCES / _NEIGHBOURHOOD) * _PRIOR
    near /= near.sum(axis=1, keepdims=True)
    return np.asarray((1 - _SHARE_UNLIKE_THE_REST) * near + _SHARE_UNLIKE_THE_REST * _PRIOR)


_DISTANCES = _distances()
_PRIORS_BY_COMMON = _priors_by_common()


class Memories:
    """Picks each arm's memory from its own evidence and from what is common among the arms.

    Arms of one experiment tend to be alike, so a rarely played one borrows from the others. No
    arm has more than a bounded say in what is common, and its own evidence overrules that.
    """

    def __init__(self, arms: int) -> None:
        self._likelihoods = np.ones((arms, len(MEMORIES)))
        self._votes = np.zeros_like(self._likelihoods)
        self._poll = np.log(_PRIOR)
        self._common = 0
        self.picked = np.zeros(arms, dtype=np.intp)

    def weigh(self, position: int, log_likelihoods: Floats) -> None:
        """Replaces an arm's evidence."""
        likelihoods, votes = self._likelihoods[position], self._votes[position]
        np.exp(log_likelihoods - log_likelihoods[log_likelihoods.argmax(), ...], likelihoods)
        self._poll -= votes
        np.log(_PRIORS_BY_COMMON.dot(likelihoods), votes)
        self._poll += votes

    def pick(self, weighed: list[int]) -> list[int]:
        """Updates `picked` once those arms are weighed. Returns them and others that moved."""
        common = int(self._poll.argmax())
        if common == self._common:
            for position in weighed:
                self.picked[position] = self._safest(position)
            return weighed
        self._common, before = common, self.picked
        self.picked = self._safest(slice(None))
        return list({*weighed, *np.flatnonzero(self.picked != before).tolist()})

    def _safest(self, arms: int | slice) -> np.ndarray:
        """The memory least far from the truth on average, which varies less than the likeliest."""
        posterior = self._likelihoods[arms] * _PRIORS_BY_COMMON[self._common]
        safest: np.ndarray = posterior.dot(_DISTANCES).argmin(-1)
        return safest


_PRIOR_OBSERVATIONS = 2.0
_LEAST_WEIGHT = 1e-100
_LEAST_CHANCE = 1e-9
# A variance below this share of the mean square has lost its digits in the sums.
_LEAST_RELATIVE_VARIANCE = 1e-10
# A normal likelihood overstates the evidence of rare events, so it is tempered at low variance.
_TRUST_PER_VARIANCE = 6.0


@dataclass(slots=True)
class MemoryFits:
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
    """Integrates the likelihood over the mean, by Laplace's method."""
    corrected: Floats = log_likelihoods - 0.5 * np.log(weights)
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
    ) -> MemoryFits:
        tally, size = evidence.weighted, len(MEMORIES)
        pairs = pair_sums(recency, tally.as_of, half_life)
        sums = self._table.dot(np.frombuffer(pairs + tally.transitions + tally.state_counts))
        weights, totals = sums[:size], sums[size : 2 * size]
        observations, counts = sums[2 * size : 3 * size], sums[3 * size :]
        steadied = (totals + 0.5) / (weights + 1)
        seen = counts.nonzero()[0]
        chances = self._slopes.take(seen, 0)
        chances *= np.minimum(np.maximum(steadied, self._least_means), self._most_means)
        chances += self._intercepts.take(seen, 0)
        at_best_mean = counts.take(seen).dot(np.log(chances, chances))
        return MemoryFits(
            _over_all_means(at_best_mean, weights), totals, weights, observations, None
        )


class MomentFitter:
    """Scores memories as if rewards were normal, for many states or none."""

    def __init__(self, model: Model) -> None:
        self._family, self._has_states = model.family, bool(model.rewards)
        self._rewards = rewards = np.array(model.rewards)
        self._lowest, self._width = reward_scale(model)
        self._of_transitions = _transition_moments(rewards)

    def __call__(
        self, evidence: Evidence, recency: "array[float]", half_life: float | None, spread: float
    ) -> MemoryFits:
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
        return MemoryFits(log_likelihoods, scaled, weights, observations, variances / width**2)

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
