"""What it would cost to stop exploring now."""

import math

import numpy as np
from scipy.special import ndtri

from service.core.analysis.correlation_times import equivalent_tosses, pooled_correlation_times
from service.core.analysis.intervals import with_prior
from service.core.analysis.samples import Samples
from service.core.bandit import Bandit
from service.core.families.base import Family, Floats
from service.core.families.iid import Bernoulli

_DRAWS_IN_ALL = 200_000
_DRAWS_AN_ARM = (16, 4_096)
_FEWEST_OBSERVATIONS = 2.0  # With fewer, an unbounded mean may have no finite expectation.


def expected_loss(bandit: Bandit, leaders: list[int]) -> float | None:
    """The reward a round by which the best arms are expected to beat `leaders`.

    An arm's mean is believed to be the y with n·D(mean‖y) = z²/2 for a standard normal z. The
    average is over one fixed, stratified set of draws. None until some arm has an observation.
    """
    samples = Samples(bandit)
    if not samples.lifetime_counts.any():
        return None
    chosen = set(leaders)
    others = [
        position
        for position, arm in enumerate(bandit.arms)
        if arm.usage.active and position not in chosen
    ]
    family, means, counts, scale = _beliefs(samples, bandit.model.family)
    arms = [*leaders, *others]
    normals = _stratified_normals(len(arms))
    radii = normals * np.abs(normals) / (2 * counts[arms])
    drawn = family.rough_bounds(np.tile(means[arms], len(radii)), radii.ravel()).reshape(
        radii.shape
    )
    ranked = np.sort(drawn, axis=1)[:, len(others) :]
    # Rank by rank, so that the difference is exactly 0 where the leaders are the best.
    losses = ranked - np.sort(drawn[:, : len(leaders)], axis=1)
    return scale * float(losses.sum(axis=1).mean())


def _beliefs(samples: Samples, family: Family | None) -> tuple[Family, Floats, Floats, float]:
    """A family, each arm's mean and observations in it, and what its unit is in rewards."""
    if family is None:
        width = float(np.ptp(samples.rewards))
        tosses = equivalent_tosses(samples, pooled_correlation_times(samples))
        heads = tosses * (samples.means - samples.rewards.min()) / width
        return Bernoulli(), (heads + 0.5) / (tosses + 1), tosses + 1, width
    if math.isfinite(family.highest - family.lowest):
        return family, *with_prior(samples, family), 1.0
    observed = samples.lifetime_counts > 0
    means = np.where(observed, samples.means, samples.means[observed].mean())
    return family, means, np.maximum(samples.counts, _FEWEST_OBSERVATIONS), 1.0


def _stratified_normals(arms: int) -> Floats:
    """A column for each arm, with one draw from each of many equally likely slices."""
    draws = int(np.clip(_DRAWS_IN_ALL // arms, *_DRAWS_AN_ARM))
    generator = np.random.default_rng(0)
    slices = generator.permuted(np.tile(np.arange(draws)[:, None], arms), axis=0)
    return np.asarray(ndtri((slices + generator.uniform(1e-9, 1 - 1e-9, slices.shape)) / draws))
