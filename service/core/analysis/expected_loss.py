"""Each arm's chance of being among the best, and what it would cost to stop exploring now."""

import math
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtri

from service.core.analysis.correlation_times import equivalent_tosses, pooled_correlation_times
from service.core.analysis.estimates import Estimates
from service.core.analysis.intervals import with_prior
from service.core.bandit import Bandit
from service.core.families.base import Family, Floats
from service.core.families.iid import Bernoulli

_DRAWS_IN_ALL = 200_000
_DRAWS_AN_ARM = (16, 4_096)
_FEWEST_OBSERVATIONS = 2.0  # With fewer, an unbounded mean may have no finite expectation.
_PRESENT_OBSERVATIONS = 30.0  # The most that a moving arm's current mean is taken to rest on.

_Belief = tuple[Family, Floats, Floats, float]
"""A family, each arm's mean and observations in it, and what its unit is in rewards."""


def expected_loss(bandit: Bandit, leaders: list[int]) -> float | None:
    """The reward a round by which the best arms are expected to beat `leaders`."""
    return Beliefs(Estimates(bandit)).expected_loss(leaders)


class Beliefs:
    """Plausible means of the active arms, around their adjusted means.

    An arm's mean is believed to be the y with n·D(mean‖y) = z²/2 for a standard normal z.
    Averages are over one fixed, stratified set of draws.
    """

    def __init__(self, estimates: Estimates) -> None:
        self._estimates = estimates
        self._observed = estimates.samples.lifetime_counts > 0
        self._active = np.flatnonzero([arm.usage.active for arm in estimates.bandit.arms])

    def expected_loss(self, leaders: list[int]) -> float | None:
        """None until some arm has an observation. Where slots differ, their order counts too."""
        if not self._observed.any():
            return None
        chosen = self._drawn[:, np.searchsorted(self._active, leaders)]
        best = self._sorted[:, -len(leaders) :]
        if self._estimates.model.slots is None:
            # Rank by rank, so that the difference is exactly 0 where the leaders are the best.
            return float((best - np.sort(chosen, axis=1)).sum(axis=1).mean())
        weights = self._estimates.compared.slots.weights
        return max(float((best @ np.sort(weights) - chosen @ weights).mean()), 0.0)

    def probabilities(self) -> Floats:
        """Of being among the best `plays` arms. They sum to `plays`, and retired arms have 0."""
        plays, chances = self._estimates.bandit.plays, np.zeros(len(self._observed))
        if not self._observed.any():
            chances[self._active] = plays / len(self._active)
            return chances
        last = self._sorted[:, [-plays]]
        above, level = self._drawn > last, self._drawn == last
        places = (plays - above.sum(axis=1)) / level.sum(axis=1)  # Tied arms share them.
        chances[self._active] = (above.sum(axis=0) + places @ level) / len(places)
        return chances

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self._drawn, axis=1)

    @cached_property
    def _drawn(self) -> Floats:
        family, means, counts, scale = self._belief()
        radii = _signed_divergences(len(self._active)) / counts[self._active]
        drawn = family.rough_bounds(np.tile(means[self._active], len(radii)), radii.ravel())
        return scale * drawn.reshape(radii.shape)

    def _belief(self) -> _Belief:
        estimates = self._estimates
        samples, model = estimates.samples, estimates.model
        if not model.is_markov:
            return self._stateless_belief()
        means, kept = self._present(samples.means)
        if model.family is not None:
            return model.family, *with_prior(means, kept * samples.counts, model.family), 1.0
        width = float(np.ptp(samples.rewards))
        tosses = kept * equivalent_tosses(samples, pooled_correlation_times(samples))
        heads = tosses * (means - samples.rewards.min()) / width
        return Bernoulli(), (heads + 0.5) / (tosses + 1), tosses + 1, width

    def _stateless_belief(self) -> _Belief:
        estimates, observed = self._estimates, self._observed
        family = estimates.family
        means, kept = self._present(estimates.adjusted)
        counts = kept * estimates.adjusted_counts
        if math.isfinite(family.highest - family.lowest):
            return family, *with_prior(means, counts, family), 1.0
        means = np.where(observed, means, means[observed].mean())
        return (
            family,
            means,
            np.maximum(counts, _FEWEST_OBSERVATIONS / estimates.spread.widening),
            1.0,
        )

    def _present(self, means: Floats) -> tuple[Floats, Floats]:
        """The means to believe in, and the share of each arm's evidence that bears on them."""
        current, counts = self._estimates.current, self._estimates.samples.counts
        if current is None:
            return means, np.ones(len(means))
        present = [mean if now is None else now for mean, now in zip(means, current, strict=True)]
        return np.array(present), _PRESENT_OBSERVATIONS / np.maximum(counts, _PRESENT_OBSERVATIONS)


@lru_cache(maxsize=16)
def _signed_divergences(arms: int) -> Floats:
    """±z²/2 in a column for each arm, with one z from each of many equally likely slices."""
    draws = int(np.clip(_DRAWS_IN_ALL // arms, *_DRAWS_AN_ARM))
    generator = np.random.default_rng(0)
    slices = generator.permuted(np.tile(np.arange(draws)[:, None], arms), axis=0)
    normals = ndtri((slices + generator.uniform(1e-9, 1 - 1e-9, slices.shape)) / draws)
    return np.asarray(normals * np.abs(normals) / 2)
