"""What the whole experiment has earned: over its holdout, and over an even split.

Neither says by how much one arm beats another. The holdout and the rest are compared as they were
served, never through arm means, which mislead when slots differ in visibility.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from service.core.analysis.comparison import Interval, compare
from service.core.analysis.estimates import Estimates
from service.core.families.base import Floats
from service.core.statistics.cells import Cells, ratio

_ROUNDING = 4 * sys.float_info.epsilon


@dataclass(slots=True)
class Group:
    """Sums over one group's units of their closed plays n and their reward y.

    A unit is what was randomised: a subject with all of its visits, or one anonymous decision.
    """

    units: int = 0
    plays: int = 0
    reward: float = 0.0
    plays_squared: float = 0.0
    plays_by_reward: float = 0.0
    reward_squared: float = 0.0

    def add(self, earlier_plays: int, earlier_reward: float, reward: float) -> None:
        """Closes one more play of a unit that had closed `earlier_plays` already."""
        self.units += not earlier_plays
        self.plays += 1
        self.reward += reward
        self.plays_squared += 2 * earlier_plays + 1
        self.plays_by_reward += earlier_reward + (earlier_plays + 1) * reward
        self.reward_squared += (2 * earlier_reward + reward) * reward


@dataclass(frozen=True, slots=True)
class Lift:
    """A reward above that of a baseline, and as a share of it."""

    estimate: float | None = None
    interval: Interval | None = None
    relative: float | None = None


def lift(
    strata: Sequence[tuple[Group, Group]],
    plays: int,
    value_range: Interval,
    correlation_times: tuple[float, float] = (1.0, 1.0),
) -> Lift:
    """The reward a decision over the holdout's. A stratum is the experiment's group and the
    holdout's, while the holdout had one share."""
    rows = [
        (
            side,
            start,
            group.units,
            group.reward,
            group.plays,
            group.reward_squared,
            group.plays_squared,
            group.plays_by_reward,
        )
        for start, groups in enumerate(strata, 1)
        for side, group in enumerate(groups)
        if group.units
    ]
    sides, starts, units, y, x, yy, xx, xy = np.array(rows, dtype=float).reshape(-1, 8).T
    scatter = yy - y * y / units
    cells = replace(
        Cells.of(sides, y, x, starts),
        count=units,
        scatter=scatter * (scatter > _ROUNDING * yy),
        x_scatter=xx - x * x / units,
        cross=xy - x * y / units,
    )
    lowest, highest = value_range
    found = compare(
        cells,
        0,
        1,
        scale="real" if lowest < 0 else "amount",
        per_x=True,
        dependence=np.array(correlation_times),
        allow_steps=False,
    )
    if found.estimate is None:
        return Lift()
    most = max(highest, 0.0) - min(lowest, 0.0)  # A skipped play earns 0.
    low, high = (plays * min(max(end, -most), most) for end in found.interval)
    interval = (low, high) if math.isfinite(high - low) else None
    return Lift(plays * found.estimate, interval, found.relative)


def live_totals(estimates: Estimates) -> tuple[Floats, Floats] | None:
    """Each arm's observations and total score without imported history, if those are known."""
    sums = estimates.sums
    counts, totals = sums.arms.observations.copy(), sums.arms.totals.copy()
    for arm, (count, total) in sums.imports.items():
        counts[arm] -= count
        totals[arm] -= total
    imported = sum(known.imported for known in sums.reporting)
    return (
        (counts, totals) if imported == sum(count for count, _ in sums.imports.values()) else None
    )


def over_even_split(estimates: Estimates) -> Lift | None:
    """The live reward less what the same plays would have earned, shared evenly among the arms.

    It takes each arm to have one mean, so there is none where arms are known to change.
    """
    sums, model, live = estimates.sums, estimates.model, live_totals(estimates)
    is_steady = sums.half_life is None and not sums.stale_before and estimates.fall is None
    if live is None or not is_steady or not sums.policy.abilities.comparable_means or model.slots:
        return None
    counts, totals = live
    turns = sums.arms.turns if sums.arms.turns.any() else 1.0 * sums.arms.active
    extra = counts - counts.sum() * turns / turns.sum()
    if not counts.any() or not sums.arms.observations[turns > 0].all():
        return None
    # History stands in only for an arm that has not been played since.
    is_live = (counts > 0) & bool(sums.imports)
    means = np.where(is_live, ratio(totals, counts), estimates.adjusted)
    gain = float(extra @ means)
    used = np.flatnonzero(extra)
    margins = np.abs(np.array(estimates.adjusted_bounds) - estimates.adjusted)[:, used]
    margins *= extra[used] * np.sqrt(np.maximum(ratio(sums.arms.observations, counts), 1.0))[used]
    down, up = np.linalg.norm(np.where(extra[used] > 0, margins, margins[::-1]), axis=1).tolist()
    low, high = sorted((model.sign * (gain - down), model.sign * (gain + up)))
    even = model.sign * (float(totals.sum()) - gain)
    return Lift(
        model.sign * gain + 0.0,
        (low, high) if math.isfinite(high - low) else None,
        model.sign * gain / even if even > 0 else None,
    )
