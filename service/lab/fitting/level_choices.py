"""Helps to choose the number of levels, by trying several on the log."""

from dataclasses import dataclass

import numpy as np

from service.lab.logs.log import Log

_TRIED = (2, 3, 4, 5, 6, 8, 12)
_SMALL_ERROR = 0.1
_AS_GOOD = 0.02
_ENOUGH_PLAYS = 20


@dataclass(frozen=True, slots=True)
class LevelChoice:
    """What grouping into that many levels loses, and how much data each transition has.

    `mean_error` is the largest change in an arm's mean, as a share of the range of those means.
    """

    levels: int
    mean_error: float
    keeps_best_arm: bool
    plays_per_transition: float


@dataclass(frozen=True, slots=True)
class LevelChoices:
    """`suggested` is the fewest levels that keep the arms' means, as far as the data allow."""

    tried: list[LevelChoice]
    used: LevelChoice
    suggested: int


def compare_levels(measured: Log, used: int, minimize: bool) -> LevelChoices:
    """`measured` is the log before any grouping."""
    values = len(set(measured.rewards))
    tried = {
        levels: _try(measured, levels, minimize)
        for levels in sorted({used, *(min(levels, values) for levels in _TRIED)})
    }
    affordable = [c for c in tried.values() if c.plays_per_transition >= _ENOUGH_PLAYS]
    best = min(
        affordable or [tried[2]],
        key=lambda choice: (not choice.keeps_best_arm, max(choice.mean_error, _SMALL_ERROR)),
    )
    return LevelChoices(list(tried.values()), tried[used], best.levels)


def _try(measured: Log, levels: int, minimize: bool) -> LevelChoice:
    grouped = measured.grouped(levels)
    exact, rough = (np.array(log.means()) * (-1 if minimize else 1) for log in (measured, grouped))
    spread = np.ptp(exact) or np.ptp(measured.rewards)
    transitions = sum(len(run) - 1 for runs in grouped.sequences for run in runs)
    return LevelChoice(
        levels,
        float(np.abs(rough - exact).max() / spread),
        bool(exact.max() - exact[rough.argmax()] <= _AS_GOOD * spread),
        transitions / levels**2,
    )
