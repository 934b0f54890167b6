"""Approximate bounds from a two-dimensional table, for policies that need many each round."""

import numpy as np

from service.core.families.base import Family, Floats

_LOGITS = np.linspace(-15, 15, 221)
_MEANS = 1 / (1 + np.exp(-_LOGITS))
_BORDERS = 1 / (1 + np.exp(-(_LOGITS[1:] + _LOGITS[:-1]) / 2))
_SIZES = np.append(np.geomspace(1e-13, 40, 70), 1e4)
_RADII = np.concatenate([-_SIZES[::-1], [0.0], _SIZES])
_LEAST_RADIUS, _MOST_RADIUS = np.array(_RADII[0]), np.array(_RADII[-1])
_LATER_RADII = _RADII[1:]
_ROW_STARTS = np.arange(len(_MEANS)) * len(_RADII)


class RoughBounds:
    """Tabulates how much of the way from a mean to the end of the range its bound lies.

    It takes the nearest row for a mean, and interpolates in the radius so that draws do not tie.
    Rows are made when first needed: all of them would delay a first decision by 0.1 s.
    """

    def __init__(self, family: Family) -> None:
        # Arrays without dimensions: numpy would convert plain floats on every call.
        self._lowest, self._highest = np.array(family.lowest), np.array(family.highest)
        width = family.highest - family.lowest
        self._borders = family.lowest + width * _BORDERS
        self._ends = np.where(_RADII >= 0, family.highest, family.lowest)
        self._family, self._means = family, family.lowest + width * _MEANS
        self._slopes, self._intercepts = np.zeros((2, len(_MEANS) * len(_RADII)))
        self._missing = np.ones(len(_MEANS), dtype=bool)

    def __call__(self, means: Floats, radii: Floats) -> Floats:
        means = np.minimum(np.maximum(means, self._lowest), self._highest)
        radii = np.minimum(np.maximum(radii, _LEAST_RADIUS), _MOST_RADIUS)
        columns = _LATER_RADII.searchsorted(radii, "right")
        rows = self._borders.searchsorted(means)
        if np.count_nonzero(self._missing[rows]):
            for row in set(rows[self._missing[rows]].tolist()):
                self._tabulate(row)
        cells = _ROW_STARTS[rows] + columns
        shares = self._intercepts[cells] + self._slopes[cells] * radii
        found: Floats = means + shares * (self._ends[columns] - means)
        return found

    def _tabulate(self, row: int) -> None:
        means = np.full(len(_RADII), self._means[row])
        room = self._ends - means
        shares = (self._family.bounds(means, _RADII) - means) / np.where(room, room, 1.0)
        slopes = np.diff(shares, append=shares[-1]) / np.diff(_RADII, append=np.inf)
        cells = slice(_ROW_STARTS[row], _ROW_STARTS[row] + len(_RADII))
        self._slopes[cells], self._intercepts[cells] = slopes, shares - slopes * _RADII
        self._missing[row] = False
