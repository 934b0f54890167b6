"""Rewards summed by arm, period and slot."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from service.core.families.base import Floats
from service.core.state import BanditState

Indices = NDArray[np.intp]
Key = tuple[int, int, int]
"""An arm, the first round of a period, and a slot."""

COUNT, TOTAL, SCATTER, NONZERO, LINKS, STEPS = range(6)
_SUMS, _WIDTH = 6, 9  # A row is its sums, then its key.


@dataclass(frozen=True, slots=True)
class Cells:
    """One entry for each cell with an observation, ordered by period, arm and slot.

    `scatter` is Σ(y − the cell's mean)². `steps` is Σ(y − the arm's reward before)², over `links`
    such pairs. Nothing is faded: weigh by `weights`. `starts` and `middles` are rounds, one for
    each period, and a negative start marks imported history.
    """

    starts: Indices
    middles: Floats
    arm: Indices
    period: Indices
    slot: Indices
    count: Floats
    total: Floats
    scatter: Floats
    nonzero: Floats
    links: Floats
    steps: Floats

    def weights(self, state: BanditState) -> Floats:
        """What each period counts for now."""
        if state.half_life is None:
            return np.ones(len(self.starts))
        return np.exp2(np.minimum(self.middles - state.round, 0.0) / state.half_life)


class Block:
    """A few cells, as rows of one array: `sums[block.offset(key) + TOTAL]` is a cell's total."""

    __slots__ = ("sums",)

    def __init__(self, cells: Iterable[Sequence[float]] = ()) -> None:
        """Each cell is its key and then its sums, as `cells` gives them."""
        self.sums = array("d", [number for cell in cells for number in (*cell[3:], *cell[:3])])

    def cells(self) -> list[tuple[Key, list[float]]]:
        rows = (self.sums[at : at + _WIDTH].tolist() for at in range(0, len(self.sums), _WIDTH))
        return [((int(row[-3]), int(row[-2]), int(row[-1])), row[:_SUMS]) for row in rows]

    def offset(self, key: Key) -> int:
        """That of the key's cell, which is added if it is new."""
        sums, (arm, start, slot) = self.sums, key
        for end in range(len(sums), 0, -_WIDTH):  # The newest is the likeliest.
            if sums[end - 2] == start and sums[end - 1] == slot and sums[end - 3] == arm:
                return end - _WIDTH
        sums.extend((0.0,) * _SUMS + key)
        return len(sums) - _WIDTH

    def add(self, offset: int, value: float) -> None:
        sums = self.sums
        if count := sums[offset]:
            gap = value - sums[offset + TOTAL] / count
            sums[offset + SCATTER] += gap * gap * count / (count + 1)
        sums[offset] = count + 1
        if value:
            sums[offset + TOTAL] += value
            sums[offset + NONZERO] += 1

    def merge(self, key: Key, theirs: list[float]) -> None:
        sums, offset = self.sums, self.offset(key)
        if (count := sums[offset]) and theirs[COUNT]:
            gap = sums[offset + TOTAL] / count - theirs[TOTAL] / theirs[COUNT]
            sums[offset + SCATTER] += gap * gap * count * theirs[COUNT] / (count + theirs[COUNT])
        for index, figure in enumerate(theirs):
            sums[offset + index] += figure


def columns(blocks: Iterable[Block]) -> tuple[Indices, Floats]:
    """The keys and the sums of the cells that are not empty, a cell to a column."""
    rows = np.frombuffer(b"".join(block.sums for block in blocks)).reshape(-1, _WIDTH)
    rows = rows[rows[:, COUNT] > 0]
    arms, starts, slots = rows[:, _SUMS:].T
    ordered = np.ascontiguousarray(rows[np.lexsort((slots, arms, starts))].T)
    return ordered[_SUMS:].astype(np.intp), ordered[:_SUMS]
