"""What periods and slots did to each arm's rewards, in the user's units."""

import math
from dataclasses import dataclass

import numpy as np

from service.core.families.base import Floats
from service.core.policies.thompson.two_way import TwoWay, tabulate
from service.core.statistics.cells import Cells, Indices

# All periods together are drawn to one level by this many made-up observations, or events where
# those are rare. So arms that never met are compared, but never with confidence.
_PRIOR_ACROSS_PERIODS = 20.0
_LEAST_RIDGE = 1e-9  # As a share of a period's observations. Keeps the matrix invertible.
_SPIKE_ERRORS, _DRIFT_LIMIT = 2.5, 0.46  # By chance they are passed 1 to 5 times in 100.
_RECENT_SHARE, _MOST_RECENT = 1 / 8, 2000
_LEAST_LEVEL = 0.1  # Of the overall level.
_SLOT_STEPS = 3
_SLOT_RIDGE = 1.0  # A slot's weight is expected within a factor of e of `expected_slot_weights`.
TINY = 1e-100


def expected_slot_weights(plays: int) -> Floats:
    return np.array([(slot + 1) ** -0.5 for slot in range(plays)])


@dataclass(frozen=True, slots=True)
class Rewards:
    """The cells of `Periods`, faded. `exposure` is a count times its slot's weight."""

    arms: int
    cells: Cells
    count: Floats
    exposure: Floats
    total: Floats
    scatter: Floats
    signed: bool  # Whether values may be below 0, so that a base rate shifts and does not scale.

    @property
    def level(self) -> float:
        """The mean of all of them, as if in the heaviest slot."""
        return float(self.total.sum() / (self.exposure.sum() + TINY))

    def by_arm(self, values: Floats) -> Floats:
        return np.bincount(self.cells.arm, values, self.arms).astype(float, copy=False)


class PeriodEffects:
    """Fits each period's effect on the mean, and sums that up for each arm.

    Comparing within periods costs some precision, so the effects are 0 unless the base rate
    `moves`. It is taken to if that shows, or if it could hide behind arms that `came_and_went`.
    """

    def __init__(self, rewards: Rewards, came_and_went: bool) -> None:
        cells, self.level, self._signed = rewards.cells, rewards.level, rewards.signed
        shape = rewards.arms, len(cells.starts)
        self._counts = counts = tabulate(cells.arm, cells.period, rewards.exposure, shape)
        centred = rewards.total - self.level * rewards.exposure
        totals = tabulate(cells.arm, cells.period, centred, shape)
        freedom = rewards.count.sum() - (rewards.count / cells.count).sum()
        self._variance = float(rewards.scatter.sum() / (freedom + TINY))
        movement, shows = self._movement(totals)
        self.moves = shows or came_and_went
        self.fit = TwoWay.fit(counts, totals, self._ridge(movement) if self.moves else 1 / TINY)

        means = self.level + self.fit.arms[cells.arm] + self.fit.strata[cells.period]
        misfit = (rewards.total - rewards.exposure * means) ** 2 / (rewards.count + TINY)
        self.scatter = rewards.by_arm(rewards.scatter + misfit)
        """Each arm's squared distance from what the fit expects."""

    def levels(self) -> tuple[Floats, float]:
        """The base rate in the periods that each arm was played in, and the base rate of late."""
        effects, by_period = self.fit.strata, self._counts.sum(axis=0)
        effects = effects - effects.dot(by_period) / (by_period.sum() + TINY)
        wanted = min(_RECENT_SHARE * by_period.sum(), _MOST_RECENT)
        recent = by_period * (by_period[::-1].cumsum()[::-1] - by_period <= wanted)
        count = float(recent.sum()) + TINY
        now = float(effects.dot(recent)) / count
        now *= max(0.0, 1 - self._variance / (count * now * now + TINY))  # Less its noise.
        met = now + self._counts @ (effects - now) / self.fit.counts
        if self._signed:
            return self.level + met, self.level + now
        least = _LEAST_LEVEL * self.level + TINY
        return np.maximum(self.level + met, least), max(self.level + now, least)

    def _movement(self, totals: Floats) -> tuple[float, bool]:
        """The variance of the periods' effects over that of a reward, and whether it is real.

        A chi-squared test sees spikes and cycles, and Cramér-von Mises's sees steps and trends.
        """
        counts, variance = self._counts, self._variance + TINY
        by_period = counts.sum(axis=0) + TINY
        surprises = totals.sum(axis=0) - (totals.sum(axis=1) / (counts.sum(axis=1) + TINY)) @ counts
        observations, periods = float(by_period.sum()), len(by_period)
        excess = float((surprises**2 / by_period).sum()) / variance - periods
        drift = float(by_period.dot((surprises.cumsum() / observations) ** 2)) / variance
        shows = excess > _SPIKE_ERRORS * math.sqrt(2 * periods) or drift > _DRIFT_LIMIT
        return max(excess, 0.0) / observations, shows

    def _ridge(self, movement: float) -> float:
        """Made-up observations for each period: fewer, the more the base rate moves."""
        periods = self._counts.shape[1]
        rarity = 1.0 if self._signed else max(1.0, self._variance / (self.level**2 + TINY))
        ridge = 1 / (periods / (_PRIOR_ACROSS_PERIODS * rarity) + movement)
        return float(max(ridge, _LEAST_RIDGE * (self._counts.sum() / periods + 1)))


def learn_slot_weights(
    rewards: Rewards, periods: PeriodEffects, weights: Floats
) -> tuple[Floats, TwoWay]:
    """Improves `weights` by Gauss-Newton steps on their logarithms. Also returns the last step."""
    cells, level, effects = rewards.cells, rewards.level, periods.fit.strata[rewards.cells.period]
    counts, totals = rewards.count, rewards.total
    if rewards.signed:
        totals = totals - rewards.exposure * effects
    else:
        counts = counts * np.maximum(1 + effects / (level + TINY), _LEAST_LEVEL)
    shape = rewards.arms, len(weights)
    counts = tabulate(cells.arm, cells.slot, counts, shape)
    totals = tabulate(cells.arm, cells.slot, totals, shape)
    observations = float(rewards.count.sum())
    # One made-up observation keeps the variance above 0 when rewards never vary.
    variance = (float(periods.scatter.sum()) + level**2) / (observations + 1) + TINY
    typical = abs(float(rewards.total.sum())) / (observations + TINY)
    expected = np.log(expected_slot_weights(len(weights)))
    logs = np.log(weights)
    logs += (expected - logs).mean()
    for _ in range(_SLOT_STEPS):
        weights = np.exp(logs)
        means = np.outer(totals.sum(axis=1) / (counts @ weights + TINY), weights)
        # A mean over its variance. Where values start at 0, the variance grows with the mean.
        precision = means / variance if rewards.signed else typical / variance
        information = counts * means * precision
        scores = (totals - counts * means) * precision + information * (logs - expected)
        ridge = max(_SLOT_RIDGE, _LEAST_RIDGE * float(information.sum()))
        step = TwoWay.fit(information, scores, ridge)
        logs += np.clip(expected + step.strata - logs, -1.0, 1.0)
    return np.exp(logs - logs.max()), step


def rivals(scores: Floats, observed: Indices, plays: int) -> Indices:
    """The arm that each must pass: the one above it among the leaders, or else the last leader."""
    order = observed[np.argsort(-scores[observed], kind="stable")]
    found = np.arange(len(scores))
    found[order] = order[np.clip(np.arange(len(order)) - 1, 0, plays - 1)]
    return found
