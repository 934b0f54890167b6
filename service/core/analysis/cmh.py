"""Whether one arm is better than another, judged only in the periods in which both were played.

The score is Cochran, Mantel and Haenszel's: each period's difference of means, weighted by
n·n′ / (n + n′). It is held against a boundary that allows any number of looks.
"""

from functools import cached_property

import numpy as np

from service.core.analysis.estimates import Estimates
from service.core.analysis.steps import step_allowance
from service.core.analysis.two_way import ratio
from service.core.families.base import Floats
from service.core.families.chains import Flags

# Normal mixtures, as (precision, share of the error rate): one for small effects, which is
# tightest after some hundreds of rewards other than 0, and one for large effects.
_MIXTURES = ((0.05, 0.75), (2.0, 0.25))
_STRETCHES = (1, 8)  # Periods taken together, when looking for differences that come and go.
_CHANCE_EXCESS = 1.5  # In standard errors.
_HUGE_DIFFERENCE = 0.5  # In standard deviations of one reward.
_MOST_GAIN = 2.0


def boundary(information: Floats, miss_rate: float) -> Floats:
    """Robbins's bound, which a squared z-score ever passes in at most `miss_rate` of runs."""
    bounds = []
    for precision, share in _MIXTURES:
        scaled = np.maximum(precision * information, 1e-12)
        bounds.append((1 + 1 / scaled) * (np.log1p(scaled) - 2 * np.log(share * miss_rate)))
    return np.asarray(np.min(bounds, axis=0))


class Comparison:
    """One arm against every arm. Tables have a row for each of those and a column a period."""

    def __init__(self, estimates: Estimates, arm: int) -> None:
        self._estimates, self._arm = estimates, arm
        self._strata = strata = estimates.compared
        self._both = strata.exposure + strata.exposure[arm]
        self._theirs = ratio(strata.exposure, self._both)
        self._weights = strata.exposure[arm] * self._theirs
        self._gaps = strata.model.sign * (strata.mean[arm] - strata.mean)
        self._terms = self._weights * self._gaps
        self.overlap: Floats = self._weights.sum(axis=1)
        self.score: Floats = self._terms.sum(axis=1)
        self._shares = ratio(self._weights, self.overlap[:, None])

    def beaten(self, miss_rate: float) -> Flags:
        """The arms that are worse. Each is named wrongly in at most half of `miss_rate` of runs."""
        if not (self.score > 0).any():
            return np.zeros(len(self.score), dtype=bool)
        stratified = self._independent_variance() * self._dependence
        variance = stratified / self._steady_gain(stratified)
        needed = boundary(self._information(), miss_rate)
        beaten = (self.score > 0) & (variance > 0) & (self.score**2 > needed * variance)
        if beaten.any():  # Each further allowance can only take away.
            variance = variance + self._unsteadiness(stratified) + self._slot_variance()
            score = self.score - step_allowance(
                self._estimates, self._arm, self._terms, self._weights
            )
            beaten &= (score > 0) & (score**2 > needed * variance)
        return np.asarray(beaten)

    @cached_property
    def exchange_variance(self) -> Floats:
        """Of the score, if the two arms' rewards were shuffled within each period."""
        ours, theirs = self._scatters
        return np.asarray((ratio(self._weights, self._both) * (ours + theirs)).sum(axis=1))

    @cached_property
    def _scatters(self) -> tuple[Floats, Floats]:
        """Each side's, about the mean of the two, and corrected for that mean being estimated."""
        strata, arm, theirs = self._strata, self._arm, self._theirs
        squares = ratio(strata.exposure**2, strata.count)
        plays = ratio(strata.count + strata.count[arm], strata.period_fading)
        correction = plays / np.maximum(plays - 1, 1.0)
        return (
            correction * (strata.scatter[arm] + squares[arm] * (theirs * self._gaps) ** 2),
            correction * (strata.scatter + squares * ((1 - theirs) * self._gaps) ** 2),
        )

    @cached_property
    def _our_part(self) -> Floats:
        """The share of the score's variance that comes from this arm's rewards."""
        return np.asarray((self._shares * self._theirs).sum(axis=1))

    @cached_property
    def _dependence(self) -> Floats:
        return self._mixed(self._estimates.dependence)

    def _mixed(self, factors: Floats) -> Floats:
        return np.asarray(self._our_part * factors[self._arm] + (1 - self._our_part) * factors)

    def _independent_variance(self) -> Floats:
        model, spread = self._strata.model, self._estimates.spread
        if model.learns_spread or model.slots is not None:
            return self._observed_variance()
        variance = self._family_variance() * self._mixed(spread.dispersion)
        if spread.overdispersed or not spread.is_settled:
            return np.asarray(np.maximum(variance, self._observed_variance()))
        return variance

    def _observed_variance(self) -> Floats:
        """The larger of two, so that neither one huge reward nor the lack of one can decide."""
        (ours, theirs), share = self._scatters, self._theirs
        squares = (share**2 * ours + (1 - share) ** 2 * theirs) * (self._weights > 0)
        return np.asarray(np.maximum(squares.sum(axis=1), self.exchange_variance))

    def _family_variance(self) -> Floats:
        """That which makes the squared z-score a likelihood ratio, as suits few or rare rewards."""
        strata, part, family = self._strata, self._our_part, self._estimates.spread.family
        ours, theirs = self._shares @ strata.mean[self._arm], (self._shares * strata.mean).sum(1)
        common = (1 - part) * ours + part * theirs
        our_divergence, their_divergence = (
            np.fromiter(map(family.divergence, means.tolist(), common.tolist()), float)
            for means in (ours, theirs)
        )
        squared_z = (
            2 * self.overlap * (ratio(our_divergence, part) + ratio(their_divergence, 1 - part))
        )
        return ratio(self.score**2, squared_z)

    def _information(self) -> Floats:
        """About as many independent rewards other than 0 as the comparison rests on."""
        strata, arm = self._strata, self._arm
        nonzero = ratio(strata.nonzero + strata.nonzero[arm], strata.count + strata.count[arm])
        share = (self._shares * nonzero).sum(axis=1)
        if strata.model.rewards:
            share = np.minimum(share, 1 - share)
        return np.asarray(
            ratio(self.overlap * share + np.minimum(self.overlap, 1), self._dependence)
        )

    def _steady_gain(self, variance: Floats) -> Floats:
        """What the periods in which only one arm was played may add to a huge difference.

        A policy drops a hopeless arm after a few plays, when its rival has had few more. If the
        base rate seems steady and the plain means agree, the rival's later plays count too.
        """
        strata, arm = self._strata, self._arm
        is_huge = self.score**2 > _HUGE_DIFFERENCE**2 * variance * self.overlap
        if not is_huge.any() or self._estimates.movement is not None:
            return np.ones(len(variance))
        exposures, gaps = strata.exposures, strata.model.sign * (strata.means[arm] - strata.means)
        overlap = ratio(exposures * exposures[arm], exposures + exposures[arm])
        agreement = np.clip(ratio(gaps * self.overlap, self.score), 0.0, 1.0)
        gain = np.minimum(ratio(overlap, self.overlap), _MOST_GAIN) * agreement**2
        return np.asarray(np.maximum(gain * is_huge, 1.0))

    def _unsteadiness(self, variance: Floats) -> Floats:
        """The variance to add where the difference changes between periods more than by chance."""
        residuals = self._terms - self._shares * self.score[:, None]
        added = np.zeros(len(variance))
        for length in _STRETCHES:
            starts = np.arange(0, residuals.shape[1], length)
            squares = (np.add.reduceat(residuals, starts, axis=1) ** 2).sum(axis=1)
            leverage = (np.add.reduceat(self._shares, starts, axis=1) ** 2).sum(axis=1)
            by_chance = variance * (1 - leverage + _CHANCE_EXCESS * np.sqrt(2 * leverage))
            added = np.maximum(added, (squares - by_chance) / np.maximum(1 - leverage, 0.1))
        return added

    def _slot_variance(self) -> Floats:
        strata, shares = self._strata, self._shares
        if strata.slots.covariance is None:
            return np.zeros(len(shares))
        ours = (shares * strata.mean[self._arm]) @ strata.slot_shares_of(self._arm)
        slopes = ours - strata.slot_shares(shares * strata.mean)
        return np.asarray(self.overlap**2 * strata.slots.variances(slopes))
