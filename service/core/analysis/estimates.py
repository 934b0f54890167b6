"""What the sums say about each arm's mean, and about the difference between two arms."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from service.core.analysis import markov_intervals
from service.core.analysis.comparison import (
    LEVEL,
    Bounded,
    Difference,
    Interval,
    Scale,
    compare_each,
)
from service.core.analysis.intervals import MISS_RATE, Bounds, listed, mean_bounds, threshold
from service.core.analysis.silence import outage
from service.core.analysis.sums import Setting, Sums, filled
from service.core.effects import Effects
from service.core.families.base import Family, Floats, Mirrored
from service.core.policies.base import default_delta
from service.core.statistics.breaks import Break
from service.core.statistics.cells import Cells, Mask, ratio, sum_by

_OVERDISPERSED_AT = 4.0  # In standard errors.
_RECENT = 0.1  # As a share of the rounds.


class Estimates:
    """Arrays have one entry an arm, and hold scores. Each is worked out when it is first read."""

    def __init__(self, sums: Sums, setting: Setting) -> None:
        self.sums, self.model, self._setting = sums, sums.model, setting
        self._arms = len(sums.arms.active)
        self.family: Family = (
            self.model.shape if self.model.sign > 0 else Mirrored(self.model.shape)
        )
        self._outage = outage(sums, setting)
        # Windows that close on no answer look like a fall, but are none.
        self.fall: Break | None = None if self._outage else sums.suspected

    @cached_property
    def cells(self) -> Cells:
        """Those that describe the arms as they are now."""
        return self._trusted(self.sums.cells)

    @cached_property
    def effects(self) -> Effects:
        """A leader that falls while played alone looks like a fall of the base rate, so whatever
        follows a suspected fall is left out."""
        sums, cells = self.sums, self.cells
        if self.fall is not None:
            cells = cells.select(cells.starts[cells.period] < self.fall.round)
        is_staggered = bool((sums.arms.turns < sums.arms.turns.max()).any())
        return Effects(
            self.model,
            cells,
            self._arms,
            sums.plays,
            staggered=is_staggered,
            active=sums.arms.active,
        )

    @cached_property
    def slot_weights(self) -> Floats:
        """The first is 1."""
        return np.asarray(self.effects.slot_weights / self.effects.slot_weights[0])

    @cached_property
    def adjusted(self) -> Floats:
        """The mean had every arm been played in the same periods, and in the first slot."""
        arms, effects = self.sums.arms, self.effects
        policy = self.sums.policy
        if not policy.abilities.comparable_means:
            return filled(policy.standing if policy.current is None else None, arms.means)
        shifts = effects.means * effects.slot_weights[0] - self.model.sign * ratio(
            effects.totals, effects.counts
        )
        if self._is_partial:
            means = effects.means * effects.slot_weights[0]
            means = np.where(effects.counts > 0, means, arms.means)
        else:  # Cells may lack some plays: those of a log that an earlier release had pruned.
            means = arms.means + shifts * np.minimum(ratio(effects.counts, arms.counts), 1.0)
        if self.fall is not None:
            means[self.fall.arm] = self.fall.after
        return np.asarray(np.clip(means, *self.model.score_range))

    @cached_property
    def counts(self) -> Floats:
        """The observations behind `adjusted`."""
        if not self._is_partial:
            return self.sums.arms.counts
        counts = self.effects.counts.copy()
        if self.fall is not None:
            since = self.cells.by_arm(self.cells.count, self._arms) - counts
            counts[self.fall.arm] = max(since[self.fall.arm], 1.0)
        return counts

    @cached_property
    def is_trusted(self) -> Mask:
        """Whether an arm may lead on its mean. Plays from before a change do not count."""
        if not self._is_partial:
            return self.sums.arms.is_well_played
        if self.fall is not None:
            return self.counts > 0
        return np.asarray(self.counts >= default_delta(self._arms) * self.counts.sum())

    @cached_property
    def worth(self) -> Floats:
        """How many independent rewards of `family` would tell as much as `adjusted` does."""
        effects, each = self.effects, np.ones(self._arms)
        if self.sums.policy.abilities.comparable_means:
            np.divide(effects.worth, effects.counts, out=each, where=effects.counts > 0)
        return ratio(self.counts * each, self.dispersion * self.dependence)

    @cached_property
    def variances(self) -> Floats:
        """Of `adjusted`."""
        if not self.model.is_markov:
            return ratio(self.family.variances(self.adjusted), self.worth)
        lows, highs = self.adjusted_bounds
        return np.asarray(((highs - lows) / 2) ** 2 / self._markov_z_squared(MISS_RATE))

    @cached_property
    def is_spread_estimated(self) -> bool:
        """Not while the family that the user chose may be right."""
        return self.model.learns_spread or bool(self.exceed_family(_OVERDISPERSED_AT).any())

    def exceed_family(self, errors: float) -> Mask:
        """Whether each arm varies more than its family allows, by that many standard errors."""
        margin = 1 + errors * np.sqrt(2 / np.maximum(self.effects.freedom, 1.0))
        return np.asarray((self.effects.own_dispersion > margin) & (not self.model.has_states))

    @cached_property
    def dispersion(self) -> Floats:
        """What multiplies the variance of `family`."""
        if not self.is_spread_estimated:
            return np.ones(self._arms)
        return np.maximum(self.effects.dispersion, self.effects.own_dispersion)

    @cached_property
    def streak_factors(self) -> Floats:
        if self.model.is_markov:
            return markov_intervals.correlation_times(self.sums)
        return self.effects.streak_factors

    @cached_property
    def dependence(self) -> Floats:
        """The factor by which streaks and returning subjects multiply the variance of a mean."""
        arms, effects = self.sums.arms, self.effects
        if not self.sums.clusters:
            return self.streak_factors
        pairs, covariances, busiest = np.zeros((3, self._arms))
        for arm, known in self.sums.clusters.items():
            pairs[arm], busiest[arm] = 2 * known.pairs, known.busiest_plays
            covariances[arm] = known.covariance(float(arms.means[arm]))
        # Residuals about an arm's own mean hide what its busiest subject did to that mean.
        covariances /= np.maximum(1 - ratio(busiest, arms.counts), 0.5) ** 2
        variances = ratio(effects.scatter, effects.counts)
        correlation = np.clip(ratio(covariances.sum(), pairs @ variances), 0.0, 1.0)
        own = ratio(covariances, arms.counts * variances)
        return self.streak_factors + np.maximum(own, correlation * ratio(pairs, arms.counts))

    @cached_property
    def recent_shares(self) -> Floats:
        """Each arm's observations a round, in the latest periods."""
        cells = self.cells
        starts = cells.starts[cells.period]
        is_recent = (starts > 0) & (starts >= (1 - _RECENT) * starts.max(initial=0))
        counts = sum_by(cells.arm, cells.count * is_recent, self._arms)
        return ratio(self.sums.plays * counts, counts.sum())

    @cached_property
    def plain_bounds(self) -> Bounds:
        arms = self.sums.arms
        if self.model.is_markov:
            return markov_intervals.bounds(self.sums, MISS_RATE)
        return self._bounds(arms.means, ratio(arms.counts, self.dispersion * self.dependence))

    @cached_property
    def adjusted_bounds(self) -> Bounds:
        if not self.model.is_markov:
            return self._bounds(self.adjusted, self.worth)
        arms = self.sums.arms
        wider = np.sqrt(np.maximum(arms.counts / np.maximum(self.counts, 1e-100), 1.0))
        lows, highs = self.adjusted + wider * (np.array(self.plain_bounds) - arms.means)
        return np.clip(lows, *self.model.score_range), np.clip(highs, *self.model.score_range)

    def plain_intervals(self) -> list[Interval | None]:
        return listed(self.plain_bounds, self.sums.arms.observations)

    def adjusted_intervals(self) -> list[Interval | None]:
        return listed(self.adjusted_bounds, self.sums.arms.observations)

    def versus(self, control: int, level: float = LEVEL) -> list[Difference]:
        """Every arm less the control, in the user's units and as if in the first slot."""
        if self.model.is_markov:
            found = self._markov_versus(control, level)
        else:
            found = self._stratified_versus(control, level)
        found[control] = Difference()
        return found

    def versus_over_time(
        self, control: int, arms: Sequence[int], points: int
    ) -> dict[int, list[Difference]]:
        """By round, those arms less the control over the decisions up to it. The last is `versus`.

        A Markov model has none, since its bounds come from counts that are not kept by period.
        """
        if self.model.is_markov or not len(self._compared.arm):
            return {}
        cells, now = self._compared, self.sums.round
        ends = np.append(np.maximum(cells.starts[1:] - 1, 0), now)
        periods = np.searchsorted(ends, np.linspace(0, now, points + 1)[1:], "right") - 1
        cells = cells.select(np.isin(cells.arm, [control, *arms]))
        return {
            int(ends[last]): self._compare(cells.select(cells.period <= last), arms, control, LEVEL)
            for last in np.unique(periods[periods >= 0])
        }

    def _stratified_versus(self, control: int, level: float) -> list[Difference]:
        return self._compare(self._compared, range(self._arms), control, level)

    def _compare(
        self, cells: Cells, arms: Sequence[int], control: int, level: float
    ) -> list[Difference]:
        model = self.model
        is_plain = model.slots is None and self._setting.cells is None
        scale: Scale = "rate" if model.has_states and is_plain else "amount"
        if model.is_additive or (self._compared.by_arm(self._compared.total, 0) < 0).any():
            scale = "real"
        doubt = self.effects.slot_doubt(np.full(self._arms, control))
        return compare_each(
            cells, arms, control, level=level, scale=scale, dependence=self.dependence + doubt
        )

    @cached_property
    def _compared(self) -> Cells:
        """With slots, a play counts as its slot's weight, so that slots can be added up."""
        given, slots = self._setting.cells, self.model.slots
        cells = self.cells.scaled(self.model.sign) if given is None else self._trusted(given)
        if slots is None:
            return cells
        zeros, exposure = np.zeros(len(cells.arm)), cells.count * self.slot_weights[cells.slot]
        cells = replace(cells, x_total=exposure, x_scatter=zeros, cross=zeros).merged(slot=0)
        mean = cells.total / cells.x_total
        scatter = cells.scatter - mean * (2 * cells.cross - mean * cells.x_scatter)
        return replace(cells, count=cells.x_total, scatter=np.maximum(scatter, 0.0))

    def _markov_versus(self, control: int, level: float) -> list[Difference]:
        """From each chain's own bounds, which allow for states that it has seldom been in.

        Where only some plays may be compared, those give the estimate, and widen its margins.
        """
        arms, sign = self.sums.arms, self.model.sign
        margins = np.abs(np.array(markov_intervals.bounds(self.sums, 1 - level)) - arms.means)
        columns = np.vstack([sign * arms.means + 0.0, margins if sign > 0 else margins[::-1]])
        sides = [Bounded(*side) for side in columns.T.tolist()]
        z_squared = self._markov_z_squared(1 - level)
        found = [
            Difference.between(side, sides[control], float(min(z, z_squared[control])))
            if observations and arms.observations[control]
            else Difference()
            for side, z, observations in zip(sides, z_squared, arms.observations, strict=True)
        ]
        if not self._is_partial and not self.cells.allowed.any():
            return found
        return list(map(_widened, self._stratified_versus(control, level), found))

    def _markov_z_squared(self, miss_rate: float) -> Floats:
        return 2 * threshold(self.sums.arms.observations / self.streak_factors, miss_rate)

    def _bounds(self, means: Floats, worth: Floats) -> Bounds:
        freedom = self.effects.freedom if self.is_spread_estimated else None
        return mean_bounds(self.family, means, worth, self.sums.arms.observations, freedom)

    @property
    def _is_partial(self) -> bool:
        return bool(self.sums.stale_before or self._outage or self.fall)

    def _trusted(self, cells: Cells) -> Cells:
        cells = cells.since(self.sums.stale_before)
        if self._outage is None:
            return cells
        return cells.select(cells.period < np.searchsorted(cells.starts, self._outage, "right") - 1)


def _widened(found: Difference, other: Difference) -> Difference:
    """`found`, with margins that are at least those of `other`."""
    if found.estimate is None or other.estimate is None:
        return Difference()
    low, high = (end + found.estimate - other.estimate for end in other.interval)
    interval = min(low, found.interval[0]), max(high, found.interval[1])
    relative = (-math.inf, math.inf)
    if found.relative is not None and other.relative is not None:
        low, high = (end + found.relative - other.relative for end in other.relative_interval)
        relative = min(low, found.relative_interval[0]), max(high, found.relative_interval[1])
    return replace(found, interval=interval, relative_interval=relative)
