"""What the one comparison says of a metric: against the control, its guardrail, and by segment."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

from service.core.analysis.comparison import LEVEL, Bounded, Difference, Scale, compare_each
from service.core.families.base import Floats
from service.core.statistics.cells import Cells, Indices, Mask, sum_by

GuardrailState = Literal["holds", "breached", "unknown"]

_FEWEST_FOR_COVARIATE = 100
"""Values other than 0. With fewer, the fitted slope takes chance for signal."""


@dataclass(frozen=True)
class Measured:
    """One metric's cells in the user's units, and how they are to be compared.

    `x` says what the cells' second number is. `dependence` is by arm, as in `compare`.
    """

    cells: Cells
    scale: Scale
    x: Literal["covariate", "reports"] | None = None
    dependence: Floats | None = None

    def within(self, kept: Mask, strata: Indices | None = None) -> Self:
        """Some of the cells, added up by stratum. `strata` keeps apart what would be added."""
        cells = self.cells.select(kept)
        slot = cells.slot if strata is None else cells.slot + strata[kept] * (1 << 16)
        return replace(self, cells=cells.merged(slot=slot))

    def observations(self, arms: int) -> list[int]:
        """By arm, the units or the reports that its mean is over."""
        return [round(count) for count in sum_by(self.cells.arm, self._counts, arms).tolist()]

    def means(self, arms: int) -> list[float | None]:
        cells = self.cells
        totals, counts = cells.by_arm(cells.total, arms), cells.by_arm(self._counts, arms)
        pairs = zip(totals.tolist(), counts.tolist(), strict=True)
        return [total / count if count > 0 else None for total, count in pairs]

    @property
    def _counts(self) -> Floats:
        return self.cells.x_total if self.x == "reports" else self.cells.count

    @cached_property
    def is_adjusted(self) -> bool:
        return self.x == "covariate" and self.cells.nonzero.sum() >= _FEWEST_FOR_COVARIATE

    @cached_property
    def compared(self) -> Cells:
        """The cells that arms met in, less what the covariate explains."""
        cells = self.cells.select(self.cells.allowed >= 0)
        return cells.adjusted() if self.is_adjusted else cells

    def versus(
        self, control: int, arms: Sequence[int], level: float = LEVEL, allow_steps: bool = True
    ) -> list[Difference]:
        """Each of those arms less the control."""
        return compare_each(
            self.compared,
            arms,
            control,
            level=level,
            scale="amount" if self.is_adjusted and self.scale == "rate" else self.scale,
            per_x=self.x == "reports",
            dependence=self.dependence,
            allow_steps=allow_steps,
        )


def guardrail_states(
    metric: Measured,
    control: int,
    arms: Sequence[int],
    margin: float,
    sign: float,
    guardrails: int,
    allow_steps: bool,
) -> list[GuardrailState]:
    """Whether each arm is worse than the control by more than `margin` of the control's mean.

    `sign` is 1 where more is better. A false breach of any arm and guardrail would pull an arm,
    so those tests share one error rate. A winner needs every guardrail to hold, so those tests
    need no such correction.
    """
    if (metric.means(1 + max(control, *arms))[control] or 0.0) < 0:
        metric, sign = replace(metric, cells=metric.cells.scaled(-1.0)), -sign
    alarm_level = 1 - 2 * (1 - LEVEL) / (guardrails * len(arms))  # Only one end is read.
    states: list[GuardrailState] = []
    for alarm, proof in zip(
        metric.versus(control, arms, alarm_level, allow_steps),
        metric.versus(control, arms),
        strict=True,
    ):
        if max(sign * end for end in alarm.relative_interval) < -margin:
            states.append("breached")
        elif min(sign * end for end in proof.relative_interval) >= -margin:
            states.append("holds")
        else:
            states.append("unknown")
    return states


def differs(
    reward: Measured, values: Indices, value: int, control: int, arms: Sequence[int], segments: int
) -> bool:
    """Whether some arm's difference from the control is unlike that in a feature's other values.

    `values` gives each cell's. The error rate is shared over all `segments` and arms.
    """
    level = 1 - (1 - LEVEL) / (segments * len(arms))
    inside = reward.within(values == value).versus(control, arms, level)
    outside = reward.within(values != value, strata=values).versus(control, arms, level)
    return any(_are_unlike(pair) for pair in zip(inside, outside, strict=True))


def _are_unlike(differences: Iterable[Difference]) -> bool:
    sides = [
        Bounded(each.estimate, each.estimate - each.interval[0], each.interval[1] - each.estimate)
        for each in differences
        if each.estimate is not None and math.isfinite(each.interval[1] - each.interval[0])
    ]
    if len(sides) < 2:
        return False
    low, high = Difference.between(sides[0], sides[1], 1.0).interval
    return low > 0 or high < 0
