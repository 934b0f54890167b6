"""Whether a leader has of late been giving less than a rival, whatever the past says."""

from dataclasses import dataclass

import numpy as np

from service.core.analysis.estimates import Estimates
from service.core.analysis.intervals import MISS_RATE, bounds, markov_bounds
from service.core.analysis.two_way import ratio
from service.core.families.base import Floats
from service.core.statistics.cells import Indices

_RECENT = 0.1  # As a share of the rounds up to an arm's last play.
_FROZEN_STRETCHES = (_RECENT, 0.5, 1.0)


@dataclass(frozen=True, slots=True)
class Setback:
    """The two means are the latest. The leader `has_fallen` if its own used to be higher."""

    leader: int
    rival: int
    leader_mean: float
    rival_mean: float
    has_fallen: bool


def setback(
    estimates: Estimates, leaders: list[int], rivals: list[int], is_frozen: bool
) -> Setback | None:
    """A leader whose latest rewards are clearly below a rival's.

    A rival that has not been played since counts only while the leaders are frozen. Otherwise it
    is the base rate that is likely to have fallen, since the policy would have gone back to it.
    """
    observed = estimates.samples.lifetime_counts > 0
    leaders, rivals = ([arm for arm in arms if observed[arm]] for arms in (leaders, rivals))
    if not leaders or not rivals:
        return None
    means = estimates.samples.means
    if estimates.model.is_markov or not estimates.strata.shape[1]:
        if not is_frozen or not estimates.model.is_markov:
            return None
        return _worst(estimates, leaders, rivals, means, *markov_bounds(estimates, MISS_RATE))
    exposure = estimates.strata.exposure
    lasts = exposure.shape[1] - 1 - (exposure[:, ::-1] > 0).argmax(axis=1)
    if not is_frozen:
        if estimates.current is not None:
            return None
        rivals = [rival for rival in rivals if lasts[rival] >= lasts[leaders].min()]
        means, counts = _latest(estimates, lasts, np.full(len(lasts), _RECENT))
        return (
            _worst(estimates, leaders, rivals, means, *bounds(estimates, means, counts))
            if rivals
            else None
        )
    for stretch in _FROZEN_STRETCHES:
        stretches = np.ones(len(lasts))
        stretches[leaders] = stretch
        means, counts = _latest(estimates, lasts, stretches)
        if found := _worst(estimates, leaders, rivals, means, *bounds(estimates, means, counts)):
            return found
    return None


def _latest(estimates: Estimates, lasts: Indices, stretches: Floats) -> tuple[Floats, Floats]:
    """Each arm's mean over its last stretch of rounds, and what that is worth in rewards."""
    strata = estimates.strata
    starts = np.maximum(strata.cells.starts, 0)
    is_recent = starts >= (starts[lasts] * (1 - stretches))[:, None]
    exposures = (strata.exposure * is_recent).sum(axis=1)
    means = strata.model.sign * ratio((strata.total * is_recent).sum(axis=1), exposures)
    if strata.slots.covariance is not None:  # Learned weights are part of the doubt.
        return means, estimates.adjusted_counts * ratio(exposures, strata.exposures)
    return means, ratio(exposures, estimates.spread.widening * estimates.dependence)


def _worst(
    estimates: Estimates,
    leaders: list[int],
    rivals: list[int],
    means: Floats,
    lows: Floats,
    highs: Floats,
) -> Setback | None:
    leader, rival = leaders[int(highs[leaders].argmin())], rivals[int(lows[rivals].argmax())]
    if not highs[leader] < lows[rival]:
        return None
    has_fallen = bool(highs[leader] < estimates.samples.means[leader])
    return Setback(leader, rival, float(means[leader]), float(means[rival]), has_fallen)
