"""Sums of named metrics, for everyone and by segment.

A metric counts every play from the moment that it is served, as 0 until a value comes. That makes
many small changes to a few cells, so a cell holds all metrics and is stored by itself.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from typing import Any, ClassVar, NamedTuple

import numpy as np

from service.core.families.base import Floats
from service.core.state import BanditState
from service.core.statistics.base import Figures, Statistic
from service.core.statistics.cells import Cells, Indices, ratio
from service.core.statistics.periods import PER_DOUBLING, Grid, allowed_key

UNMATCHED = -1
"""In `Cells.allowed`: plays under a set of exclusions that their period had no room for."""

_CUTS = -1  # The part that holds them.
_UNITS, _ANSWERED, _Y, _YY, _NONZERO, _PAIRED, _X, _XX, _XY, _PAIRED_Y = range(_WIDTH := 10)
_ROUNDING = 1e-14  # The share of a sum of squares that cancellation may have lost.

Unit = tuple[float | None, float | None]
"""A play's value y, or None while it is silent; and its covariate or denominator x, if any."""

Cell = defaultdict[str, "array[float]"]
"""By metric, the sums of powers of its units."""


class _Key(NamedTuple):
    start: int
    allowed: int
    slot: int
    arm: int
    group: int


def add_unit(sums: "array[float]", unit: Unit, times: int = 1) -> None:
    """Takes it out again if `times` is −1."""
    answer, x = unit
    sums[_UNITS] += times
    if answer is not None:
        sums[_ANSWERED] += times
    if y := answer or 0.0:
        sums[_Y] += times * y
        sums[_YY] += times * y * y
        sums[_NONZERO] += times
    if x is not None:
        sums[_PAIRED] += times
        sums[_X] += times * x
        sums[_XX] += times * x * x
        sums[_XY] += times * x * y
        sums[_PAIRED_Y] += times * y


class MetricTable(Statistic):
    """A cell is an arm's plays in one stratum and one group of units."""

    name = "metrics"
    per_doubling: ClassVar[int] = PER_DOUBLING

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self._cells: dict[int, tuple[_Key, Cell]] = {}  # By part.
        self._parts: dict[tuple[int, ...], int] = {}  # By key.
        self._next_part = 0
        self._sets: defaultdict[int, set[int]] = defaultdict(set)  # By period's first round.
        self._cuts: list[int] = []
        self._period = 0, 0  # The span that was last asked for.

    def cells_to_change(
        self, round_: int, arm: int, slot: int, excluded: Set[int], groups: Sequence[int]
    ) -> list[Cell]:
        """A play's cell in each of those groups, unless its period is forgotten."""
        if not self._period[0] <= round_ < self._period[1]:
            if round_ <= self._horizon():
                return []
            self._period = self._grid(round_).span(round_, self._cuts)
        start, allowed, found = self._period[0], allowed_key(excluded) if excluded else 0, []
        if allowed and allowed not in (sets := self._sets[start]) and len(sets) >= PER_DOUBLING:
            allowed = UNMATCHED
        for group in groups:
            key = start, allowed, slot, arm, group
            if (part := self._parts.get(key)) is None:
                self._keep(part := self._next_part, _Key(*key), {})
            self.changed.add(part)
            found.append(self._cells[part][1])
        return found

    def read(self, name: str, answered_only: bool = False) -> tuple[Cells, Indices]:
        """A metric's cells, and the group of each. A missing x counts as the mean of the others.

        A silent play counts as 0. With `answered_only` it is left out, and x means nothing.
        """
        units = _ANSWERED if answered_only else _UNITS
        found = ((key, cell.get(name)) for key, cell in self._cells.values())
        rows = sorted((key, sums) for key, sums in found if sums and sums[units])
        firsts, allowed, slots, arms, groups = (
            np.array([key for key, _ in rows], dtype=np.intp).reshape(-1, 5).T
        )
        sums = np.frombuffer(b"".join(sums for _, sums in rows)).reshape(-1, _WIDTH).T
        count, y, missing = sums[units], sums[_Y], sums[_UNITS] - sums[_PAIRED]
        usual = ratio(sums[_X].sum(), sums[_PAIRED].sum())
        x, xx = sums[_X] + missing * usual, sums[_XX] + missing * usual**2
        xy = sums[_XY] + usual * (y - sums[_PAIRED_Y])
        starts, periods = np.unique(firsts, return_inverse=True)
        no_links = np.zeros(len(rows))
        cells = Cells(
            *(starts, self._fading(starts), periods, allowed, slots, arms),
            count=count,
            total=np.where(sums[_NONZERO] > 0, y, 0.0),
            scatter=np.maximum(sums[_YY] - y * y / count, _ROUNDING * np.abs(sums[_YY])),
            nonzero=sums[_NONZERO],
            links=no_links,
            steps=no_links,
            x_total=x,
            x_scatter=np.maximum(xx - x * x / count, _ROUNDING * xx),
            cross=xy - x * y / count,
        )
        return cells, groups

    def played(self, first_round: int, arms: Iterable[int]) -> None:
        if self.state.half_life and self.state.round >= self._grid(first_round - 1).until:
            horizon, self._period = self._horizon(), (0, 0)
            for part in [part for part, (key, _) in self._cells.items() if key.start <= horizon]:
                self.load(part, None)
                self.changed.add(part)

    def arms_added(self) -> None:
        self.period_begun()

    def period_begun(self) -> None:
        self._cuts.append(self.state.round + 1)
        self._period = 0, 0
        self.changed.add(_CUTS)

    def dump(self, part: int) -> Any:
        if part == _CUTS:
            return list(self._cuts)
        if part not in self._cells:
            return None
        key, cell = self._cells[part]
        return [list(key), {name: sums.tolist() for name, sums in cell.items()}]

    def load(self, part: int, data: Any) -> None:
        if part == _CUTS:
            self._cuts, self._period = list(data or ()), (0, 0)
            return
        if (old := self._cells.pop(part, None)) is not None:
            if self._parts.get(old[0]) == part:
                del self._parts[old[0]]
            if data is None:
                self._sets.pop(old[0].start, None)
        if data is not None:
            self._keep(part, _Key(*data[0]), data[1])

    def figures(self) -> Figures:
        totals: defaultdict[tuple[int, str], dict[int, Any]] = defaultdict(dict)
        for key, cell in self._cells.values():
            for name, sums in cell.items():
                by_group = totals[key.arm, name]
                by_group[key.group] = by_group.get(key.group, 0.0) + np.array(sums)
        return {
            f"arm {arm}: {self.name}, {name!r}, group {group}": sums.tolist()
            for (arm, name), by_group in totals.items()
            for group, sums in by_group.items()
        }

    def _keep(self, part: int, key: _Key, stored: dict[str, list[float]]) -> None:
        cell = Cell(_no_units, {name: array("d", sums) for name, sums in stored.items()})
        self._cells[part], self._parts[key] = (key, cell), part
        self._next_part = max(self._next_part, part + 1)
        if key.allowed > 0:
            self._sets[key.start].add(key.allowed)

    def _grid(self, round_: int) -> Grid:
        """The grid of a round stays as it was then, so a late value finds its play's cell."""
        state = self.state
        return Grid.of(round_, state.warm_up_rounds, state.half_life, self.per_doubling)

    def _horizon(self) -> int:
        return self._grid(self.state.round).horizon

    def _fading(self, starts: Indices) -> Floats:
        if self.state.half_life is None:
            return np.ones(len(starts))
        middles = (sum(self._grid(start).span(start, self._cuts)) // 2 for start in starts.tolist())
        return np.array([self.state.weight(min(middle, self.state.round)) for middle in middles])


class SegmentTable(MetricTable):
    """Its groups are the values of the segment features. So many need longer periods."""

    name = "segments"
    per_doubling = 4


def _no_units() -> "array[float]":
    return array("d", bytes(8 * _WIDTH))
