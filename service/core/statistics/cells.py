"""Sums of one metric by arm and stratum, as a value that adds up."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from service.core.families.base import Floats

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

KEYS = ("period", "allowed", "slot", "arm")
SUMS = ("count", "total", "scatter", "nonzero", "links", "steps", "x_total", "x_scatter", "cross")


def ratio(above: ArrayLike, below: ArrayLike) -> Floats:
    """0 where `below` is 0."""
    return np.asarray(np.divide(above, np.where(np.equal(below, 0), np.inf, below)))


def sum_by(groups: Indices, figures: Floats, length: int = 0) -> Floats:
    return np.bincount(groups, figures, length).astype(float, copy=False)


@dataclass(frozen=True)
class Cells:
    """One entry for each cell that holds a unit, in the order of `KEYS`.

    A stratum is a period, a set of allowed arms and a slot: conditions under which arms can be
    compared fairly. `allowed` is 0 where no arm was excluded. `starts` and `fading` have one entry
    a period: its first round, negative for imported history, and what it weighs now. The sums
    themselves are never faded.

    Each unit has a value y, and may have a covariate or denominator x. `scatter`, `x_scatter` and
    `cross` are sums of squares and products about the cell's own means. `steps` is
    Σ(y − the arm's value before)², over `links` such pairs.

    >>> cells = Cells.of([0, 0, 1], [1, 3, 5]) + Cells.of([0], [8])
    >>> cells.count.tolist(), cells.total.tolist(), cells.scatter.tolist()
    ([3.0, 1.0], [12.0, 5.0], [26.0, 0.0])
    """

    starts: Indices
    fading: Floats
    period: Indices
    allowed: Indices
    slot: Indices
    arm: Indices
    count: Floats
    total: Floats
    scatter: Floats
    nonzero: Floats
    links: Floats
    steps: Floats
    x_total: Floats
    x_scatter: Floats
    cross: Floats

    @classmethod
    def of(
        cls,
        arm: ArrayLike,
        value: ArrayLike,
        x: ArrayLike = 0.0,
        start: ArrayLike = 1,
        slot: ArrayLike = 0,
        allowed: ArrayLike = 0,
    ) -> Self:
        """The cells of some units. `start` is the first round of each one's period."""
        values = np.asarray(value, dtype=float)
        firsts, sets, slots, arms = (
            np.full(len(values), key, dtype=np.intp) for key in (start, allowed, slot, arm)
        )
        starts, periods = np.unique(firsts, return_inverse=True)
        sums = dict.fromkeys(SUMS, np.zeros(len(values)))
        sums |= {"count": np.ones(len(values)), "total": values, "nonzero": 1.0 * (values != 0)}
        sums["x_total"] = np.full(len(values), x, dtype=float)
        return cls(starts, np.ones(len(starts)), periods, sets, slots, arms, **sums).merged()

    def __add__(self, other: "Cells") -> "Cells":
        """Periods are matched by their first round."""
        starts, firsts, places = np.unique(
            np.concatenate([self.starts, other.starts]), return_index=True, return_inverse=True
        )
        columns = {
            name: np.concatenate([getattr(self, name), getattr(other, name)])
            for name in (*KEYS, *SUMS)
        }
        columns["period"] = places[np.concatenate([self.period, other.period + len(self.starts)])]
        fading = np.concatenate([self.fading, other.fading])[firsts]
        return Cells(starts, fading, **columns).merged()

    @cached_property
    def block(self) -> Indices:
        """Numbers each cell's period and set of allowed arms, which share a base rate."""
        return _runs(self.period, self.allowed)

    @cached_property
    def stratum(self) -> Indices:
        return _runs(self.block, self.slot)

    @cached_property
    def weight(self) -> Floats:
        """What each cell weighs now."""
        return self.fading[self.period]

    def by_arm(self, figures: Floats, arms: int) -> Floats:
        """The faded sum of a figure of each cell."""
        return sum_by(self.arm, figures * self.weight, arms)

    def select(self, kept: Mask | Indices) -> Self:
        return replace(self, **{name: getattr(self, name)[kept] for name in (*KEYS, *SUMS)})

    def since(self, round_: int) -> Self:
        """Without the periods that began before that round, or history, unless it is 0."""
        if round_ <= 0:
            return self
        first = int(np.searchsorted(self.starts, round_))
        kept = self.select(self.period >= first)
        starts, fading = self.starts[first:], self.fading[first:]
        return replace(kept, starts=starts, fading=fading, period=kept.period - first)

    def merged(self, **labels: Indices | int) -> Self:
        """Gives cells new `KEYS`, and adds up those that then have the same."""
        keys = {
            name: np.full(len(self.arm), labels.get(name, getattr(self, name))) for name in KEYS
        }
        order = np.lexsort(list(keys.values())[::-1])
        cells = replace(self, **keys).select(order)
        groups = _runs(cells.stratum, cells.arm)
        sums: dict[str, Any] = {name: sum_by(groups, getattr(cells, name)) for name in SUMS}
        y_gaps, x_gaps = (
            getattr(cells, name) / cells.count - (sums[name] / sums["count"])[groups]
            for name in ("total", "x_total")
        )
        sums["scatter"] += sum_by(groups, cells.count * y_gaps * y_gaps)
        sums["x_scatter"] += sum_by(groups, cells.count * x_gaps * x_gaps)
        sums["cross"] += sum_by(groups, cells.count * x_gaps * y_gaps)
        return replace(cells.select(np.flatnonzero(np.diff(groups, prepend=-1))), **sums)

    def scaled(self, sign: float) -> Self:
        """With every y times 1 or −1, which turns scores into the user's units and back."""
        return replace(self, total=sign * self.total, cross=sign * self.cross)

    def adjusted(self) -> Self:
        """The cells of y − θ·(x − its stratum's mean), for the θ that varies least (CUPED)."""
        slope = float(ratio(self.cross @ self.weight, self.x_scatter @ self.weight))
        usual = sum_by(self.stratum, self.x_total) / sum_by(self.stratum, self.count)
        return replace(
            self,
            total=self.total - slope * (self.x_total - self.count * usual[self.stratum]),
            scatter=np.maximum(self.scatter - slope * (2 * self.cross - slope * self.x_scatter), 0),
            cross=self.cross - slope * self.x_scatter,
        )


def _runs(first: Indices, second: Indices) -> Indices:
    """Numbers the runs over which both stay the same."""
    runs = np.zeros(len(first), dtype=np.intp)
    runs[1:] = np.cumsum((first[1:] != first[:-1]) | (second[1:] != second[:-1]))
    return runs
