"""Each arm's chance of being among the best, and what it would cost to stop exploring now."""

from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtri

from service.core.analysis.estimates import Estimates
from service.core.analysis.markov_intervals import equivalent_tosses, with_prior
from service.core.analysis.sums import filled
from service.core.families.base import Family, Floats
from service.core.families.iid import Bernoulli
from service.core.statistics.cells import Indices, ratio

_DRAWS_IN_ALL = 200_000
_DRAWS_AN_ARM = (16, 4_096)
_FEWEST_OBSERVATIONS = 2.0  # With fewer, an unbounded mean may have no finite expectation.
_PRESENT_OBSERVATIONS = 30.0  # The most that a moving arm's current mean is taken to rest on.

_Belief = tuple[Family, Floats, Floats, float]
"""A family, each arm's mean and observations in it, and what its unit is in rewards."""


class Beliefs:
    """Plausible means of the arms in the running, around their adjusted means.

    An arm's mean is believed to be the y with n·D(mean‖y) = z²/2 for a standard normal z.
    Averages are over one fixed, stratified set of draws.
    """

    def __init__(self, estimates: Estimates, running: Indices) -> None:
        self._estimates, self._running = estimates, running
        self._observed = estimates.sums.arms.observations > 0

    def expected_loss(self, leaders: list[int]) -> float | None:
        """None until some arm has an observation. Where slots differ, their order counts too."""
        if not self._observed[self._running].any():
            return None
        chosen = self._drawn[:, np.searchsorted(self._running, leaders)]
        best = self._sorted[:, -len(leaders) :]
        if self._estimates.model.slots is None:
            # Rank by rank, so that the difference is exactly 0 where the leaders are the best.
            return float((best - np.sort(chosen, axis=1)).sum(axis=1).mean())
        weights = self._estimates.slot_weights
        return max(float((best @ np.sort(weights) - chosen @ weights).mean()), 0.0)

    def probabilities(self) -> Floats:
        """Of being among the best `plays` arms. They sum to `plays`, and retired arms have 0."""
        plays, chances = self._estimates.sums.plays, np.zeros(len(self._observed))
        if not self._observed[self._running].any():
            chances[self._running] = plays / len(self._running)
            return chances
        last = self._sorted[:, [-plays]]
        above, level = self._drawn > last, self._drawn == last
        places = (plays - above.sum(axis=1)) / level.sum(axis=1)  # Tied arms share them.
        chances[self._running] = (above.sum(axis=0) + places @ level) / len(places)
        return chances

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self._drawn, axis=1)

    @cached_property
    def _drawn(self) -> Floats:
        family, means, counts, scale = self._belief()
        radii = _signed_divergences(len(self._running)) / counts[self._running]
        drawn = family.rough_bounds(np.tile(means[self._running], len(radii)), radii.ravel())
        return (
            scale * drawn.reshape(radii.shape)
            - self._estimates.sums.policy.penalties[self._running]
        )

    def _belief(self) -> _Belief:
        estimates, observed = self._estimates, self._observed
        sums, model, family = estimates.sums, estimates.model, estimates.family
        means, kept = self._present()
        if model.is_markov and model.family is None:
            lowest, highest = model.score_range
            tosses = equivalent_tosses(sums.chains, estimates.streak_factors)
            tosses *= kept * ratio(estimates.counts, sums.arms.counts)
            heads = tosses * (means - lowest) / (highest - lowest)
            return Bernoulli(), (heads + 0.5) / (tosses + 1), tosses + 1, highest - lowest
        counts = kept * (estimates.counts if model.is_markov else estimates.worth)
        if model.family is not None and model.has_states:
            return model.family, *with_prior(means, counts, model.family), 1.0
        means = np.where(observed, means, means[observed].mean())
        return family, means, np.maximum(counts, _FEWEST_OBSERVATIONS / estimates.dispersion), 1.0

    def _present(self) -> tuple[Floats, Floats]:
        """The means to believe in, and the share of each arm's evidence that bears on them."""
        sums, means = self._estimates.sums, self._estimates.adjusted
        means = filled(sums.policy.current, means)
        if sums.policy.current is None:
            return means, np.ones(len(means))
        return means, _PRESENT_OBSERVATIONS / np.maximum(sums.arms.counts, _PRESENT_OBSERVATIONS)


@lru_cache(maxsize=16)
def _signed_divergences(arms: int) -> Floats:
    """±z²/2 in a column for each arm, with one z from each of many equally likely slices."""
    draws = int(np.clip(_DRAWS_IN_ALL // arms, *_DRAWS_AN_ARM))
    generator = np.random.default_rng(0)
    slices = generator.permuted(np.tile(np.arange(draws)[:, None], arms), axis=0)
    normals = ndtri((slices + generator.uniform(1e-9, 1 - 1e-9, slices.shape)) / draws)
    return np.asarray(normals * np.abs(normals) / 2)
