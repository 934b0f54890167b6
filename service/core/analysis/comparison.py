"""Whether one arm is better than another, judged only in the periods in which both were played.

The score is Cochran, Mantel and Haenszel's: each period's difference of means, weighted by
n·n′ / (n + n′). It is held against a boundary that allows any number of looks.
"""

from functools import cached_property

import numpy as np

from service.core.analysis.estimates import Estimates
from service.core.analysis.two_way import ratio
from service.core.families.base import Floats
from service.core.families.chains import Flags
from service.core.statistics.cells import Indices

# Normal mixtures, as (precision, share of the error rate): one for small effects, which is
# tightest after some hundreds of rewards other than 0, and one for large effects.
_MIXTURES = ((0.05, 0.75), (2.0, 0.25))
_STRETCHES = (1, 8)  # Periods taken together, when looking for differences that come and go.
_CHANCE_EXCESS = 1.5  # In standard errors.
_NEARBY = 2  # Periods on either side, in which a step would show.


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
        self._strata = strata = estimates.strata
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
        variance = self._independent_variance() * self._dependence
        needed = boundary(self._information(), miss_rate)
        beaten = (self.score > 0) & (variance > 0) & (self.score**2 > needed * variance)
        if beaten.any():  # Each further allowance can only take away.
            variance = variance + self._unsteadiness(variance) + self._slot_variance()
            score = self.score - self._step_allowance()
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

    def _step_allowance(self) -> Floats:
        """How much of its best period a step in the base rate might have given this arm.

        An arm that was played on both sides of that period shows how large a step can have been.
        If neither was, one may simply have taken over from the other, and the period is dropped.
        """
        first, rows = self._strata.imported, np.arange(len(self.score))
        if first == self._terms.shape[1]:
            return np.zeros(len(rows))
        best = first + self._terms[:, first:].argmax(axis=1)
        our_step, our_evidence = self._step(np.full(len(rows), self._arm), best)
        their_step, their_evidence = self._step(rows, best)
        step = np.where(our_evidence >= their_evidence, our_step, their_step)
        term = np.maximum(self._terms[rows, best], 0.0)
        is_spanned = np.maximum(our_evidence, their_evidence) > 0
        return np.asarray(
            np.minimum(term, np.where(is_spanned, self._weights[rows, best] * step, term))
        )

    def _step(self, arms: Indices, periods: Indices) -> tuple[Floats, Floats]:
        """The change in each arm's mean across its period, and the exposure on the thinner side."""
        strata, near = self._strata, np.arange(1, _NEARBY + 1)
        sides = []
        for columns in (
            np.maximum(periods[:, None] - near, strata.imported),
            periods[:, None] + near,
        ):
            exists = columns < strata.shape[1]
            places = arms[:, None], columns * exists
            exposure = (strata.exposure[places] * exists).sum(axis=1)
            sides.append((ratio((strata.total[places] * exists).sum(axis=1), exposure), exposure))
        (before, earlier), (after, later) = sides
        return np.abs(after - before), np.minimum(earlier, later)
