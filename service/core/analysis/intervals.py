"""95% intervals for the arms' stationary means, which may be looked at after every reward.

An interval holds the means y with n·D(mean‖y) below a threshold that grows slowly with n.
docs/mathematics.md says for which families that is proved and for which it is measured.
"""

import math

import numpy as np

from service.core.analysis.correlation_times import (
    equivalent_tosses,
    own_correlation_times,
    pooled_correlation_times,
)
from service.core.analysis.estimates import Estimates
from service.core.analysis.reweighting import reweighted_means
from service.core.analysis.samples import Samples
from service.core.bandit import Bandit
from service.core.families.base import Family, Floats
from service.core.families.iid import Bernoulli

MISS_RATE = 0.05
_TINY = 1e-200

Interval = tuple[float, float]


def intervals(bandit: Bandit) -> list[Interval | None]:
    """One for each arm; None where it has no observation, or its interval no end."""
    return plain_intervals(Estimates(bandit))


def plain_intervals(estimates: Estimates) -> list[Interval | None]:
    samples = estimates.samples
    if estimates.model.is_markov:
        return _listed(samples, *markov_bounds(estimates, MISS_RATE))
    return _listed(samples, *bounds(estimates, samples.means, estimates.plain_counts))


def adjusted_intervals(estimates: Estimates) -> list[Interval | None]:
    """Around the adjusted means, which for Markov arms are the plain ones."""
    if estimates.model.is_markov:
        return plain_intervals(estimates)
    ends = bounds(estimates, estimates.adjusted, estimates.adjusted_counts)
    return _listed(estimates.samples, *ends)


def markov_bounds(estimates: Estimates, miss_rate: float) -> tuple[Floats, Floats]:
    samples, family = estimates.samples, estimates.model.family
    return _learned(samples, miss_rate) if family is None else _known(samples, family, miss_rate)


def bounds(estimates: Estimates, means: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """For arms without states of their own, whose means are worth `counts` rewards."""
    thresholds = threshold(estimates.samples.lifetime_counts)
    if estimates.spread.is_estimated:
        thresholds = estimates.spread.with_doubt(thresholds)
    with np.errstate(divide="ignore", over="ignore"):
        radii = thresholds / counts
    return estimates.family.bounds(means, -radii), estimates.family.bounds(means, radii)


def _listed(samples: Samples, lows: Floats, highs: Floats) -> list[Interval | None]:
    ends = zip(lows.tolist(), highs.tolist(), samples.lifetime_counts.tolist(), strict=True)
    return [
        (low, high) if count and math.isfinite(high - low) else None for low, high, count in ends
    ]


def correlation_times(bandit: Bandit) -> Floats:
    """For each arm, the factor of 1 or more by which streaks inflate the variance of its mean."""
    samples, family = Samples(bandit), bandit.model.family
    if bandit.model.learns_spread:
        return np.ones(len(bandit.arms))
    if family is None:
        return pooled_correlation_times(samples)
    # A short sample sits on an end of the range, where chains are at their least streaky.
    means = samples.means
    if math.isfinite(family.highest - family.lowest):
        means = with_prior(means, samples.counts, family)[0]
    return np.maximum(family.correlation_times(means), 1.0)


def with_prior(means: Floats, counts: Floats, family: Family) -> tuple[Floats, Floats]:
    """Means and counts of a bounded family, after one streak's worth of its mid-range reward."""
    middle = (family.lowest + family.highest) / 2
    streak = max(_middle_correlation_time(family), 1.0)
    return middle + (means - middle) * (counts / (counts + streak)), counts + streak


def threshold(observations: Floats, miss_rate: float = MISS_RATE) -> Floats:
    """What n·D(mean‖truth) stays below at every n, in all but `miss_rate` of runs."""
    n = np.maximum(observations, 1.0)
    return np.asarray((1 + 1 / n) * np.log(2 * np.sqrt(n + 1) / miss_rate))


def _middle_correlation_time(family: Family) -> float:
    return float(family.correlation_times(np.array([(family.lowest + family.highest) / 2]))[0])


def _known(samples: Samples, family: Family, miss_rate: float) -> tuple[Floats, Floats]:
    times = family.correlation_times(samples.means)
    thresholds = threshold(samples.lifetime_counts / np.maximum(times, 1.0), miss_rate)
    with np.errstate(divide="ignore", over="ignore"):
        radii = thresholds / samples.counts
    starts = 1 + np.sqrt(2 * thresholds * _harmful_gaps(samples, family, times))
    slack = family.start_up * starts / np.maximum(samples.counts, _TINY)
    return family.bounds(samples.means - slack, -radii), family.bounds(samples.means + slack, radii)


def _harmful_gaps(samples: Samples, family: Family, times: Floats) -> Floats:
    """Lost rewards steady a sticky chain's mean, but each gap restarts a chain that alternates."""
    if not family.start_up:
        return np.zeros(len(times))
    alternates = np.minimum(times, _middle_correlation_time(family)) < 0.999
    gaps = samples.counts - 1 - samples.adjacent.sum(axis=(1, 2))
    return np.asarray(alternates * np.maximum(gaps, 0.0))


def _learned(samples: Samples, miss_rate: float) -> tuple[Floats, Floats]:
    """A coin's interval at the same precision, widened for what rare switches leave open."""
    lowest, highest = samples.rewards.min(), samples.rewards.max()
    means = (samples.means - lowest) / (highest - lowest)
    thresholds = threshold(samples.lifetime_counts, miss_rate)
    tosses = equivalent_tosses(samples, own_correlation_times(samples))
    radii = thresholds / np.maximum(tosses, _TINY)
    candidates = np.column_stack(
        [
            Bernoulli().bounds(means, -radii),
            Bernoulli().bounds(means, radii),
            *reweighted_means(samples, thresholds),
        ]
    )
    ends = np.array([candidates.min(axis=1), candidates.max(axis=1)])
    lows, highs = np.clip(lowest + (highest - lowest) * ends, lowest, highest)
    return np.minimum(lows, samples.means), np.maximum(highs, samples.means)
