"""The one comparison of two arms: a difference, with an interval that holds at every look.

docs/mathematics.md has the same four steps, under "Comparing two arms".

1. Each arm's mean is standardised over the strata in which both were played, with Mantel and
   Haenszel's weights h = n·n′ / (n + n′). What a stratum does to both arms then cancels.
2. Robbins's normal mixture gives the z² that chance passes, at any look, as seldom as promised.
3. Each mean gets its likelihood-ratio bounds at that z², which follow the skew of rare rewards.
4. The bounds are combined by square-and-add (Newcombe; Zou and Donner's MOVER), for the
   difference and for the ratio.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from service.core.families.base import Family, Floats
from service.core.families.iid import Bernoulli, Gaussian, Poisson
from service.core.statistics.cells import Cells, Indices, Mask, ratio, sum_by

LEVEL = 0.95

Interval = tuple[float, float]
Scale = Literal["rate", "amount", "real"]
"""Values are 0 or 1; or at least 0, and perhaps mostly 0; or of either sign."""

SHAPES: dict[Scale, Family] = {"rate": Bernoulli(), "amount": Poisson(), "real": Gaussian(1)}

# Each mixture's variance, for an effect in standard deviations or log odds, and its share of the
# error rate. The first suits the small effects of most experiments, and the second large ones.
_MIXTURES = ((0.05, 0.75), (2.0, 0.25))
_CHANCE_SCATTER = 2.0  # In standard errors: how far strata may disagree before that counts.
_ROUNDING = 1e-20  # A variance below this share of the squared mean is rounding error.
_UNBOUNDED = (-math.inf, math.inf)


class Bounded(NamedTuple):
    """A mean, and how far above and below it the truth may be."""

    mean: float
    below: float
    above: float


@dataclass(frozen=True, slots=True)
class Difference:
    """One arm less another. An end is infinite where the data set no limit.

    `relative` is the ratio of the two `means` less 1, if the second is positive. `z_squared` is
    the boundary of step 2.
    """

    estimate: float | None = None
    interval: Interval = _UNBOUNDED
    relative: float | None = None
    relative_interval: Interval = _UNBOUNDED
    means: tuple[float, float] = (0.0, 0.0)
    z_squared: float = 1.0

    @classmethod
    def between(cls, a: Bounded, b: Bounded, z_squared: float) -> "Difference":
        """Step 4, for independent means whose bounds were both drawn at `z_squared`."""
        estimate = a.mean - b.mean
        interval = estimate - math.hypot(a.below, b.above), estimate + math.hypot(a.above, b.below)
        relative, ratios = a.mean / b.mean - 1 if b.mean > 0 else None, _UNBOUNDED
        if b.mean >= 0 and math.isfinite(interval[1] - interval[0]):
            ratios = (
                -_highest_ratio(-a.mean, a.below, b) - 1,
                _highest_ratio(a.mean, a.above, b) - 1,
            )
        return cls(estimate, interval, relative, ratios, (a.mean, b.mean), z_squared)

    @property
    def variance(self) -> float:
        """Of the estimate, as the interval's width implies it, with every allowance."""
        half_width = (self.interval[1] - self.interval[0]) / 2
        return half_width * half_width / self.z_squared


def boundary(information: Floats, level: float) -> Floats:
    """Step 2: the z² that chance ever passes, on either side, in at most 1 − `level` of runs."""
    bounds = []
    for variance, share in _MIXTURES:
        scaled = variance * information
        bounds.append((1 + 1 / scaled) * (np.log1p(scaled) - 2 * np.log(share * (1 - level))))
    return np.asarray(np.min(bounds, axis=0))


def compare(
    cells: Cells,
    a: int,
    b: int,
    *,
    level: float = LEVEL,
    scale: Scale = "amount",
    per_x: bool = False,
    dependence: Floats | None = None,
    allow_steps: bool = True,
) -> Difference:
    """Arm `a` less arm `b`. Each end is ever wrong in at most (1 − `level`) / 2 of experiments.

    With `per_x` an arm's mean is Σy / Σx. `dependence` multiplies each arm's variance, for units
    that are not independent. `allow_steps` guards against the split and the base rate both
    changing inside one period. That slows the notice of a sudden real change, and is needless
    where the split is drawn at fixed odds.

    >>> clicks = np.arange(20_000) % 10_000 < np.repeat([600, 500], 10_000)
    >>> found = compare(Cells.of(np.repeat([0, 1], 10_000), clicks), 0, 1, scale="rate")
    >>> round(found.relative, 3), np.round(found.interval, 4).tolist()
    (0.2, [-0.0001, 0.0202])
    """
    return compare_each(
        cells,
        [a],
        b,
        level=level,
        scale=scale,
        per_x=per_x,
        dependence=dependence,
        allow_steps=allow_steps,
    )[0]


def compare_each(
    cells: Cells,
    arms: Sequence[int],
    b: int,
    *,
    level: float = LEVEL,
    scale: Scale = "amount",
    per_x: bool = False,
    dependence: Floats | None = None,
    allow_steps: bool = True,
) -> list[Difference]:
    """Each of `arms` less arm `b`, as in `compare`, in one pass over the cells."""
    pairs = _Pairs(cells, np.asarray(arms, dtype=np.intp), b, per_x)
    scale = "amount" if per_x and scale == "rate" else scale
    shape = SHAPES[scale]
    factors = np.ones(pairs.arms.shape) if dependence is None else dependence[pairs.arms]
    # A side's variance is its `spread` times the shape's variance at its mean.
    unit = shape.variances(pairs.pooled_mean)
    if scale == "rate":
        spread, freedom = pairs.sum(pairs.leverage * pairs.count), None
    else:
        spread, freedom = pairs.observed_spread(shape, factors), pairs.freedom(scale)
    spread = spread * factors
    if allow_steps:
        spread = spread * pairs.disagreement(spread.sum(axis=0) * unit)

    is_known = (spread > 0).all(axis=0) & pairs.is_comparable(allow_steps)
    # The precision of the log odds ratio, the log ratio or the difference in standard deviations.
    information = pairs.overlap if scale == "real" else ratio(unit, spread.sum(axis=0))
    needed = z_squared = boundary(1 + information, level)
    if freedom is not None:  # As in Student's test, for a variance that is itself estimated.
        is_known &= freedom > 1
        needed = freedom * np.expm1(np.minimum(ratio(z_squared, freedom), 50.0))

    radii, means = (spread * needed / 2).ravel(), pairs.means.ravel()
    bounds = shape.bounds(np.tile(means, 2), np.concatenate([-radii, radii])).reshape(2, 2, -1)
    below, above = np.where(is_known, np.abs(bounds - pairs.means), np.inf)
    sides = np.stack([pairs.means, below, above]).T.tolist()
    return [
        Difference.between(Bounded(*ours), Bounded(*theirs), z) if has_met else Difference()
        for (ours, theirs), z, has_met in zip(
            sides, z_squared.tolist(), pairs.has_mean.tolist(), strict=True
        )
    ]


class _Pairs:
    """Step 1, for each of several arms against the same other.

    Tables have two rows, one for each arm of a pair. They have a column either for each pair, or
    for each meeting: a stratum in which a pair's arms were both played.
    """

    def __init__(self, cells: Cells, arms: Indices, b: int, per_x: bool) -> None:
        self.arms = np.stack([arms, np.full(len(arms), b)])
        pair_of = np.full(max(cells.arm.max(initial=0), self.arms.max(initial=0)) + 1, -1)
        pair_of[arms] = np.arange(len(arms))
        of_b, b_in_stratum = np.flatnonzero(cells.arm == b), np.full(len(cells.arm), -1)
        b_in_stratum[cells.stratum[of_b]] = of_b
        of_a = np.flatnonzero((pair_of[cells.arm] >= 0) & (b_in_stratum[cells.stratum] >= 0))
        met = np.stack([of_a, b_in_stratum[cells.stratum[of_a]]])
        self.pair = pair_of[cells.arm[of_a]]
        self._strata = np.bincount(cells.arm, minlength=len(pair_of))[self.arms]

        self.count, self.fading = cells.count[met], cells.weight[of_a]
        self.units = self.count.sum(axis=0)
        weights = self.fading * self.count.prod(axis=0) / self.units
        self.overlap = self.sum(weights)
        self.share = ratio(weights, self.overlap[self.pair])
        # The square of one unit's weight in its mean. Faded units count as that many fewer.
        self.leverage = ratio((self.share / self.count) ** 2, self.fading)

        self.mean, self.scatter = cells.total[met] / self.count, cells.scatter[met]
        self._total = self.sum(self.fading * cells.total[met]).sum(axis=0)
        self._squares = self.sum(self.fading * (self.scatter + self.count * self.mean**2)).sum(0)
        self.means, self.has_mean = self.sum(self.share * self.mean), self.overlap > 0
        if per_x:
            self._linearise(cells.x_total[met] / self.count, cells.x_scatter[met], cells.cross[met])
        self.pooled_mean = self.sum(self.share * (self.count * self.mean).sum(axis=0) / self.units)
        self.residual = self.mean[0] - self.mean[1] - (self.means[0] - self.means[1])[self.pair]

    def sum(self, figures: Floats) -> Floats:
        """Over each pair's meetings."""
        if figures.ndim == 2:
            return np.stack([self.sum(row) for row in figures])
        return sum_by(self.pair, figures, self.arms.shape[1])

    def observed_spread(self, shape: Family, dependence: Floats) -> Floats:
        """From the larger of two variances: by each arm's own scatter, and by the pair's.

        The first keeps an arm from winning by one huge value, and the second from losing for the
        lack of one.
        """
        misfit = self.residual * self.count[::-1] / self.units
        # Fitting a stratum's level takes up one unit's scatter, or that of one streak.
        kept = np.maximum(1 - dependence.mean(axis=0)[self.pair] / self.units, 0.5)
        scatter = (self.scatter + self.count * misfit**2) / kept
        own = self.sum(self.leverage * scatter)
        pooled = self.sum(self.leverage * self.count * scatter.sum(axis=0) / self.units)
        # Values that have not varied yet are treated as if one of them had been 0.
        constant = self.sum(self.leverage * self.count) * (self.means**2).max(axis=0)
        has_varied = pooled > _ROUNDING * constant
        pooled = np.where(has_varied, pooled, ratio(constant, self.sum(self.fading * self.units)))
        units = shape.variances(self.means.ravel()).reshape(2, -1)
        spreads = np.stack([ratio(own, units), ratio(pooled, shape.variances(self.pooled_mean))])
        # Each side's part follows the larger of its two, so that an arm of zeros has a part too.
        parts = spreads.max(axis=0)
        return np.asarray(parts * ratio(spreads.sum(axis=1).max(axis=0), parts.sum(axis=0)))

    def freedom(self, scale: Scale) -> Floats:
        """The degrees of freedom of `observed_spread`."""
        freedom = self.sum(self.fading * (self.units - 1)) - 1
        if scale == "real":
            return freedom
        # Kish's effective number of values: zeros tell nothing of the others' size.
        return np.minimum(freedom, ratio(self._total**2, self._squares))

    def disagreement(self, variance: Floats) -> Floats:
        """The factor on the variance where strata's differences scatter more than by chance."""
        odds = ratio(self.share, 1 - self.share)
        jackknife = self.sum((odds * self.residual) ** 2)
        by_chance = self.sum(odds) + _CHANCE_SCATTER * np.sqrt(2 * self.sum(odds**2))
        return 1 + np.maximum(ratio(jackknife, variance) - by_chance, 0.0)

    def is_comparable(self, allow_steps: bool) -> Mask:
        """Not if they met once and were otherwise played apart: one took over from the other."""
        meetings = np.bincount(self.pair, minlength=self.arms.shape[1])
        return np.asarray((meetings > 1) | (self._strata == 1).any(axis=0) | (not allow_steps))

    def _linearise(self, x_mean: Floats, x_scatter: Floats, cross: Floats) -> None:
        """The delta method: a unit's value becomes R + (y − R·x) / mean x, for the ratio R."""
        sizes = self.sum(self.share * x_mean)
        self.means, self.has_mean = ratio(self.means, sizes), sizes.min(axis=0) > 0
        slope, size = self.means[:, self.pair], sizes[:, self.pair]
        self.mean = slope + ratio(self.mean - slope * x_mean, size)
        scatter = np.maximum(self.scatter - slope * (2 * cross - slope * x_scatter), 0.0)
        self.scatter = ratio(scatter, size * size)


def _highest_ratio(mean: float, above: float, divisor: Bounded) -> float:
    """Fieller's: the highest r with (mean − r·b)² ≤ above² + (r·b's margin)², for a mean b ≥ 0."""
    b, is_positive = divisor.mean, mean + above > 0
    margin = divisor.below if is_positive else divisor.above
    root = math.sqrt(max((mean * margin) ** 2 + above * above * (b * b - margin * margin), 0.0))
    if is_positive:
        return (mean * b + root) / (b * b - margin * margin) if b > margin else math.inf
    return (mean * mean - above * above) / (mean * b - root) if mean * b < root else 0.0
