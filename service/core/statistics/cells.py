"""Rewards summed by arm, period and slot, in a table that grows a row at a time."""

from array import array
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


class CellTable:
    """`sums[offsets[key] + TOTAL]` is that cell's total. An emptied cell keeps its row."""

    def __init__(self) -> None:
        self.sums = array("d")
        self.offsets: dict[Key, int] = {}

    def offset(self, key: Key) -> int:
        offset = self.offsets.get(key)
        if offset is None:
            offset = self.offsets[key] = len(self.sums)
            self.sums.extend((0.0,) * _SUMS + key)
        return offset

    def get(self, key: Key) -> list[float]:
        offset = self.offsets.get(key)
        return [0.0] * _SUMS if offset is None else self.sums[offset : offset + _SUMS].tolist()

    def set(self, key: Key, sums: list[float] | None) -> None:
        sums = sums or [0.0] * _SUMS
        offset = self.offsets.setdefault(key, len(self.sums))
        if offset == len(self.sums):
            self.sums.fromlist([*sums, *key])
        else:
            self.sums[offset : offset + _SUMS] = array("d", sums)

    def merge(self, key: Key, theirs: list[float]) -> None:
        ours = self.get(key)
        merged = [one + other for one, other in zip(ours, theirs, strict=True)]
        if ours[COUNT] and theirs[COUNT]:
            gap = ours[TOTAL] / ours[COUNT] - theirs[TOTAL] / theirs[COUNT]
            merged[SCATTER] += gap * gap * ours[COUNT] * theirs[COUNT] / merged[COUNT]
        self.set(key, merged)

    def columns(self) -> tuple[Indices, Floats]:
        """The keys and the sums of the cells that are not empty, a cell to a column."""
        rows = np.array(self.sums).reshape(-1, _WIDTH)
        rows = rows[rows[:, COUNT] > 0]
        arms, starts, slots = rows[:, _SUMS:].T
        columns = np.ascontiguousarray(rows[np.lexsort((slots, arms, starts))].T)
        return columns[_SUMS:].astype(np.intp), columns[:_SUMS]
