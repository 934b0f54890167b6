"""Longer periods, for arms that took turns in blocks while the base rate seemed steady."""

from dataclasses import replace

import numpy as np

from service.core.analysis.strata import Strata
from service.core.analysis.two_way import ratio
from service.core.families.base import Floats
from service.core.statistics.cells import Cells, Indices

_STRETCHES = (16, 4)
_WORTHWHILE = 1.5  # How many times as much the arms must then meet.
_MOST_IN_ONE = 0.45  # No single stretch may hold more of that, or one step could decide.


def longer_periods(strata: Strata) -> Indices | None:
    """For each period, the longer one that it should join; or None if that gains too little."""
    exposure, periods = strata.exposure, np.arange(strata.shape[1])
    sizes = exposure.sum(axis=0) * (periods >= strata.imported)
    if not sizes.any():
        return None
    # History stays apart, and an arm never meets what came before its first period.
    breaks = periods <= strata.imported
    breaks[(exposure > 0).argmax(axis=1)] = True
    best, overlap = None, float(_overlaps(exposure).sum())
    for count in _STRETCHES:
        stretches = ((np.cumsum(sizes) - sizes / 2) * count / sizes.sum()).astype(np.intp)
        begins = breaks | (np.diff(stretches, prepend=0) > 0)
        overlaps = _overlaps(np.add.reduceat(exposure, np.flatnonzero(begins), axis=1))
        if overlaps.sum() > max(_WORTHWHILE * overlap, overlaps.max() / _MOST_IN_ONE):
            best, overlap = np.cumsum(begins) - 1, float(overlaps.sum())
    return best


def pooled(cells: Cells, joined: Indices) -> Cells:
    firsts = np.flatnonzero(np.diff(joined, prepend=-1))
    cells = cells.merged(period=joined[cells.period])
    return replace(cells, starts=cells.starts[firsts], fading=cells.fading[firsts])


def _overlaps(exposure: Floats) -> Floats:
    """How much different arms meet in each period."""
    sizes = exposure.sum(axis=0)
    return np.asarray(sizes - ratio((exposure**2).sum(axis=0), sizes))
