"""How often uploaded decisions had each arm, and how often their probabilities said they would.

A count less its expectation is a martingale with steps of at most 1. Freedman's inequality
bounds it for all the time that its variance stays below a given level. A union over growing
levels, and over the arms, makes the bound hold however often one looks.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from service.core.state import BanditState
from service.core.statistics.base import Statistic

HOLDOUT = -1
"""Stands for the holdout, among arms' positions."""

FALSE_ALARMS = 1e-4
"""The chance that a sound experiment is ever accused."""

_LEVEL_GROWTH = 1.25


class Mismatch(NamedTuple):
    arm: int
    logged: int
    expected: float


class SampleCounts(Statistic):
    """Counts only what clients drew. The server logs its own draws in the same transaction."""

    name = "sample_counts"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self._sums: dict[int, list[float]] = {}  # Logged, expected and variance.

    def add(self, decisions: int, chances: Mapping[int, float], logged: Mapping[int, int]) -> None:
        """Counts independent decisions that all had these chances of including each arm."""
        for arm, chance in chances.items():
            sums = self._sums.setdefault(arm, [0, 0.0, 0.0])
            sums[0] += logged.get(arm, 0)
            sums[1] += decisions * chance
            sums[2] += decisions * chance * max(0.0, 1 - chance)
        self.changed.add(0)

    def mismatch(self) -> Mismatch | None:
        """The count that is furthest beyond chance, if any is. Of equals, the one that is short."""
        risk = FALSE_ALARMS / (len(self.state.arms) + 1)
        worst, highest = None, (1.0, True)
        for arm, (logged, expected, variance) in self._sums.items():
            excess = round(abs(logged - expected) / _bound(variance, risk), 6), logged < expected
            if excess > highest:
                worst, highest = Mismatch(arm, int(logged), expected), excess
        return worst

    def dump(self, part: int) -> Any:
        return [[arm, *sums] for arm, sums in self._sums.items()]

    def load(self, part: int, data: Any) -> None:
        self._sums = {arm: sums for arm, *sums in data or ()}


def _bound(variance: float, risk: float) -> float:
    level = math.ceil(math.log(max(variance, 1.0), _LEVEL_GROWTH))
    surprise = math.log(2 * (level + 1) * (level + 2) / risk)
    return surprise / 3 + math.sqrt(surprise**2 / 9 + 2 * surprise * _LEVEL_GROWTH**level)
