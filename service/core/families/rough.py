"""Approximate bounds from a two-dimensional table, for policies that need many each round."""

import numpy as np

from service.core.families.base import Family, Floats

_LOGITS = np.linspace(-15, 15, 255)
_MEANS = 1 / (1 + np.exp(-_LOGITS))
_BORDERS = 1 / (1 + np.exp(-(_LOGITS[1:] + _LOGITS[:-1]) / 2))
_SIZES = np.append(np.geomspace(1e-13, 40, 70), 1e4)
_RADII = np.concatenate([-_SIZES[::-1], [0.0], _SIZES])
_COLUMNS = np.arange(float(len(_RADII)))


class RoughBounds:
    """Tabulates how much of the way from a mean to the end of the range its bound lies.

    It takes the nearest row for a mean, and interpolates in the radius so that draws do not tie.
    """

    def __init__(self, family: Family) -> None:
        self._lowest, self._highest = family.lowest, family.highest
        width = family.highest - family.lowest
        self._borders = family.lowest + width * _BORDERS
        shares = np.zeros((len(_MEANS), len(_RADII) + 1), dtype=np.float32)
        for rows in np.array_split(np.arange(len(_MEANS)), 16):
            means = np.repeat(family.lowest + width * _MEANS[rows], len(_RADII))
            radii = np.tile(_RADII, len(rows))
            room = np.maximum(self._room(means, radii), 1e-300)
            shares[rows, :-1] = ((family.bounds(means, radii) - means) / room).reshape(
                len(rows), -1
            )
        self._shares, self._next_shares = shares[:, :-1], shares[:, 1:]

    def __call__(self, means: Floats, radii: Floats) -> Floats:
        means = np.minimum(np.maximum(means, self._lowest), self._highest)
        rows = self._borders.searchsorted(means)
        places = np.interp(radii, _RADII, _COLUMNS)
        columns = places.astype(np.intp)
        shares = self._shares[rows, columns]
        shares = shares + (places - columns) * (self._next_shares[rows, columns] - shares)
        return np.asarray(means + shares * self._room(means, radii))

    def _room(self, means: Floats, radii: Floats) -> Floats:
        return np.where(radii > 0, self._highest - means, means - self._lowest)
