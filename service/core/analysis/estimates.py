"""What the statistics say about each arm's mean, worked out only as far as it is asked for."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from service.core.analysis.base_rate import Movement, movement
from service.core.analysis.dependence import Streaks, subject_factors
from service.core.analysis.pooling import longer_periods, pooled
from service.core.analysis.samples import Samples
from service.core.analysis.slots import is_additive
from service.core.analysis.spread import Spread
from service.core.analysis.strata import Strata
from service.core.analysis.two_way import Additive, proportional_effects, ratio
from service.core.bandit import Bandit
from service.core.families.base import Family, Floats
from service.core.families.mirrored import Mirrored
from service.core.policies.moving import MovingArms
from service.core.state import BanditState, Kept
from service.core.statistics.cells import Indices
from service.core.statistics.extremes import Extremes
from service.core.statistics.periods import Periods
from service.core.statistics.subjects import Subjects

_JOINING_REWARDS = 0.25  # Of every arm at its plain mean, in a made-up period that joins them all.
_FEWEST_TO_ADJUST = 10
_LEAST_EXPOSURE = 1e-9


class Estimates:
    """One entry an arm, in scores. Arms are compared within periods unless they are Markov.

    It changes nothing: a statistic that the bandit does not keep is taken to be empty. Unless
    `by_period`, the adjusted figures allow only for slots.
    """

    def __init__(self, bandit: Bandit, now: int = 0, by_period: bool = True) -> None:
        self.by_period = by_period
        self.bandit, self.model, self.now = bandit, bandit.model, now
        self.samples = Samples(bandit)

    def kept(self, kind: Callable[[BanditState], Kept]) -> Kept:
        bandit = self.bandit
        return bandit.statistic(kind) if kind in bandit.statistics else kind(bandit)

    @cached_property
    def current(self) -> list[float | None] | None:
        """What each arm is expected to give now, if the policy follows moving arms."""
        return self.bandit.slate_policy.current_means(self.bandit, self.now)

    @cached_property
    def long_run(self) -> list[float | None] | None:
        """Moving arms' means, corrected for their having been played while they were good."""
        policy = self.bandit.slate_policy
        return policy.long_run_means(self.bandit) if isinstance(policy, MovingArms) else None

    @cached_property
    def strata(self) -> Strata:
        return Strata(self.bandit, self.kept(Periods).cells())

    @cached_property
    def compared(self) -> Strata:
        """The periods within which arms are compared: mostly those of `strata`."""
        strata = self.strata
        joined = longer_periods(strata) if self.bandit.half_life is None else None
        if joined is None or self.movement is not None or self.streaks.are_evident:
            return strata
        return Strata(self.bandit, pooled(strata.cells, joined))

    @cached_property
    def spread(self) -> Spread:
        return Spread(self.strata)

    @cached_property
    def family(self) -> Family:
        """That of `spread`, for scores."""
        return self.spread.family if self.model.sign > 0 else Mirrored(self.spread.family)

    @cached_property
    def streaks(self) -> Streaks:
        ranges = np.full(len(self.bandit.arms), float(bool(self.model.rewards)))
        if self.strata.imported:
            for arm, extremes in self.kept(Extremes).arms.items():
                ranges[arm] = extremes[-1].score - extremes[0].score
        return Streaks(self.strata, self.spread, ranges)

    @cached_property
    def dependence(self) -> Floats:
        """The factor by which streaks and returning subjects multiply the variance of a mean."""
        if not (clusters := self.kept(Subjects).now()):
            return self.streaks.factors
        samples, spread = self.samples, self.spread
        variances = ratio(spread.total_scatter, spread.counts)
        subjects = subject_factors(clusters, samples.counts, samples.means, variances)
        return np.asarray(self.streaks.factors + subjects - 1)

    @cached_property
    def movement(self) -> Movement | None:
        strata = self.strata
        return movement(strata, self.variances * self.dependence) if strata.shape[1] > 1 else None

    @cached_property
    def adjusted(self) -> Floats:
        """The mean had every arm been played in the same periods, and in the first slot."""
        samples = self.samples
        if not len(self._rows):
            return samples.means
        strata = self.compared
        shifts, sign = np.zeros(len(samples.means)), self.model.sign
        if self.by_period and strata.shape[1] > 1 and len(self._rows) > 1:
            exposure, total = self._joined
            additive = is_additive(self.model)
            fit = self._fit.effects(total) if additive else proportional_effects(exposure, total)
            shifts[self._rows] = fit - strata.means[self._rows]
        if shifts.any() and self.movement is None:
            # While the base rate seems steady, a shift that chance explains is only noise.
            noise = self.variances * self.dependence * self._unmatched
            shifts *= 1 - 1 / max(float(ratio(shifts * shifts, noise).max()), 1.0)
            shifts *= samples.counts >= _FEWEST_TO_ADJUST
        plain = samples.means if self.model.slots is None else sign * strata.means
        adjusted = np.where(self._covered > 0, plain + sign * self._covered * shifts, samples.means)
        return np.asarray(np.clip(adjusted, self.family.lowest, self.family.highest))

    @cached_property
    def plain_counts(self) -> Floats:
        """How many independent rewards of `family` would tell as much as the plain mean does."""
        return ratio(self.samples.counts, self.spread.widening * self.dependence)

    @cached_property
    def adjusted_counts(self) -> Floats:
        """The same for `adjusted`, which is less certain where arms seldom met or changed slots."""
        strata, counts, sign = self.compared, self.samples.counts, self.model.sign
        if self.model.slots is not None:
            seen = ratio(strata.exposures, self.spread.counts)
            counts = counts * seen * (seen if is_additive(self.model) else 1.0)
        # Doubled, since two arms' errors are opposed and are about to be taken as independent.
        counts = counts / (1 + 2 * counts * self._covered**2 * self._unmatched)
        values = sign * self.adjusted
        if not is_additive(self.model):  # Rewards are fewer where the base rate is low.
            counts = counts * np.where(values > strata.means, ratio(strata.means, values), 1.0)
            counts = np.where(self._covered > 0, counts, self.samples.counts)
        counts = ratio(counts, self.spread.widening * self.dependence)
        if strata.slots.covariance is None:
            return counts
        shares = strata.slot_shares(ratio(strata.exposure, strata.exposures[:, None]))
        doubt = strata.slots.variances(values[:, None] * shares)
        # The doubt about a weight is relative, and so is not lessened by a rate's limit of 1.
        unit = self.spread.family.variances(
            np.minimum(values, 0.5) if self.model.rewards else values
        )
        return np.asarray(counts / (1 + counts * ratio(doubt, unit)))

    @cached_property
    def variances(self) -> Floats:
        """Of a total, for each unit of exposure."""
        strata, spread = self.strata, self.spread
        seen = ratio(strata.exposures, spread.counts)
        return ratio(spread.variances(strata.means * seen), seen)

    @cached_property
    def _rows(self) -> Indices:
        return np.flatnonzero(self.strata.exposures > _LEAST_EXPOSURE)

    @cached_property
    def _covered(self) -> Floats:
        """The share of an arm's evidence that is known by period: less, if a log was pruned."""
        counts = self.strata.by_arm(self.strata.cells.count)
        shares = np.minimum(ratio(counts, self.samples.counts), 1.0)
        return np.asarray(np.where(shares > 0.9, 1.0, shares) * (counts > _LEAST_EXPOSURE))

    @cached_property
    def _joined(self) -> tuple[Floats, Floats]:
        strata, rows = self.compared, self._rows
        made_up = np.minimum(_JOINING_REWARDS / strata.nonzero_share, strata.exposures[rows])
        exposure = np.column_stack([strata.exposure[rows], made_up])
        return exposure, np.column_stack([strata.total[rows], made_up * strata.means[rows]])

    @cached_property
    def _fit(self) -> Additive:
        return Additive(self._joined[0])

    @cached_property
    def _unmatched(self) -> Floats:
        """What comparing within periods adds to the variance of a mean, in rewards' variances."""
        added = np.zeros(len(self.samples.means))
        if self.by_period and len(self._rows) > 1:
            added[self._rows] = self._fit.variances() - 1 / self._joined[0].sum(axis=1)
        return np.asarray(np.maximum(added, 0.0))
