"""A family's rate function Λ* as a piecewise polynomial, and the divergences that follow from it.

Everything here comes from one convex function and its derivative θ, as
D(x‖y) = Λ*(x) − Λ*(y) + θ(y)·(y − x). So the divergence of close means keeps its relative accuracy.
"""

import math
from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

from service.core.families.base import Floats
from service.core.families.tabulation import piece_shapes
from service.core.families.tilting import Points

_Indices = NDArray[np.intp]
_DEGREES = np.arange(7.0)
_MAX_STEPS = 16
_LAST_NEWTON_STEP = 1e-4
_LAST_SECANT_STEP = 1e-6
_TINY = 1e-300


class RateTable:
    """Means run from 0 to 1. Within a piece, polynomials take t from 0 to 1."""

    def __init__(self, points: Points) -> None:
        slopes, _ = piece_shapes(points)
        slopes[:, 0] = points["theta"][:-1]
        wide = np.diff(points["mean"]) > 0
        self._starts = points["mean"][:-1][wide]
        self._widths = np.diff(points["mean"])[wide]
        rates = np.zeros((len(self._starts), 7))
        rates[:, 1:] = slopes[wide] * self._widths[:, None] / _DEGREES[1:]
        # Summed outwards from θ = 0, where Λ* is 0, so that small values stay accurate.
        rises, centre = rates.sum(axis=1), np.count_nonzero(rates[:, 1] < 0)
        rates[:centre, 0] = -np.cumsum(rises[:centre][::-1])[::-1]
        rates[centre + 1 :, 0] = np.cumsum(rises[centre:-1])
        self._polynomials = np.zeros((len(rates), 3, 7))  # Λ*, θ and θ'.
        self._polynomials[:, 0] = rates
        self._polynomials[:, 1, :6] = slopes[wide]
        self._polynomials[:, 2, :5] = slopes[wide, 1:] * _DEGREES[1:6] / self._widths[:, None]
        self._knots = np.stack([self._starts, rates[:, 0], slopes[wide, 0]])
        stride = math.isqrt(len(rates)) + 1
        self._coarse = np.arange(0, len(rates), stride)
        self._fine = np.arange(stride)
        # Plain floats: one scalar look-up through numpy would cost more than a whole round.
        self._inner_knots: list[float] = self._starts[1:].tolist()
        self._pieces = list(
            map(tuple, np.column_stack([self._starts, self._widths, rates]).tolist())
        )

    def divergence(self, x: float, y: float) -> float:
        """D(x‖y), for x from 0 to 1 and y strictly between."""
        start, width, at_x, c1, c2, c3, c4, c5, c6 = self._pieces[
            bisect_right(self._inner_knots, x)
        ]
        t = (x - start) / width
        beyond_x = t * (c1 + t * (c2 + t * (c3 + t * (c4 + t * (c5 + t * c6)))))
        start, width, at_y, c1, c2, c3, c4, c5, c6 = self._pieces[
            bisect_right(self._inner_knots, y)
        ]
        t = (y - start) / width
        # Horner's partial sums are the coefficients of the derivative.
        c5 += t * c6
        c4 += t * c5
        c3 += t * c4
        c2 += t * c3
        c1 += t * c2
        slope = c1 + t * (c2 + t * (c3 + t * (c4 + t * (c5 + t * c6))))
        result: float = (at_x - at_y) + (beyond_x - t * c1) + slope * (y - x) / width
        return result if result > 0.0 else 0.0

    def upper_bound(self, x: float, radius: float) -> float:
        """`bounds` for one mean and a radius of 0 or more, in plain floats."""
        if radius <= 0.0 or x >= 1.0:
            return x
        pieces = self._pieces
        inside = bisect_right(self._inner_knots, x)
        start, width, rate, c1, c2, c3, c4, c5, c6 = pieces[inside]
        t = (x - start) / width
        rate += t * (c1 + t * (c2 + t * (c3 + t * (c4 + t * (c5 + t * c6)))))
        low, high, at_low, outside = x, 1.0, 0.0, len(pieces)
        while outside - inside > 1:
            middle = (inside + outside) // 2
            piece = pieces[middle]
            reached = rate - piece[2] + piece[3] / piece[1] * (piece[0] - x)
            if reached < radius:
                inside, low, at_low = middle, piece[0], reached
            else:
                outside, high = middle, piece[0]
        at_high = self.divergence(x, math.nextafter(high, 0.0))  # θ may jump at a knot.
        if at_high <= radius:
            return high
        # The secant method on the root of D, which is nearly straight.
        target, resolution = math.sqrt(radius), _LAST_SECANT_STEP * (high - low)
        before, y = low, high
        missed_before, missed = math.sqrt(abs(at_low)) - target, math.sqrt(at_high) - target
        for _ in range(_MAX_STEPS):
            if missed == missed_before:
                break
            before, y = y, y - missed * (y - before) / (missed - missed_before)
            y = low if y < low else high if y > high else y
            if -resolution <= y - before <= resolution:
                break
            missed_before, missed = missed, math.sqrt(self.divergence(x, y)) - target
        return y

    def at(self, means: Floats) -> Floats:
        """Three rows: Λ*, θ and θ' at each mean."""
        pieces = self._starts.searchsorted(means, side="right") - 1
        positions = (means - self._starts[pieces]) / self._widths[pieces]
        return _evaluate(self._polynomials[pieces], positions)

    def bounds(self, means: Floats, radii: Floats) -> Floats:
        """Solves D(mean‖y) = |radius| for y on the side of the radius's sign."""
        rates = self.at(means)[0]
        pieces = self._last_below(self._coarse[None, :], means, rates, radii) * len(self._fine)
        candidates = np.minimum(pieces[:, None] + self._fine, len(self._starts) - 1)
        pieces += self._last_below(candidates, means, rates, radii)
        pieces = np.minimum(pieces, len(self._starts) - 1)
        starts, widths = self._starts[pieces], self._widths[pieces]
        found = starts + widths * _solve(
            self._polynomials[pieces], starts - means, widths, rates, radii
        )
        return np.where(np.sign(radii) * (found - means) > 0, found, means)

    def _last_below(self, knots: _Indices, means: Floats, rates: Floats, radii: Floats) -> _Indices:
        """In each row of rising knots, the place of the last that lies below that row's bound."""
        starts, knot_rates, thetas = self._knots[:, knots[:, 1:]]
        distances = starts - means[:, None]
        signed = np.copysign(rates[:, None] - knot_rates + thetas * distances, distances)
        return np.asarray((signed < radii[:, None]).sum(axis=1))


def _solve(
    polynomials: Floats, offsets: Floats, widths: Floats, rates: Floats, radii: Floats
) -> Floats:
    """Where in each piece D reaches the radius, for a mean that lies `offsets` before its start.

    The signed root of D is nearly straight in y, so Newton's method needs few steps on it. Each
    entry stops by itself, and so does not depend on the others.
    """
    targets = np.copysign(np.sqrt(np.abs(radii)), radii)
    noise = 1e-7 * np.sqrt(np.abs(polynomials[:, 0, 0]) + np.abs(rates))
    positions, moving = np.full(len(radii), 0.5), np.ones(len(radii), dtype=bool)
    with np.errstate(over="ignore"):
        for _ in range(_MAX_STEPS):
            rate, theta, bend = _evaluate(polynomials, positions)
            distances = offsets + positions * widths
            roots = np.sqrt(np.abs(rates - rate + theta * distances))
            # Where D is lost in rounding, as it is beside the mean, the quadratic limit serves.
            slopes = np.where(
                roots > noise,
                bend * np.abs(distances) / (2 * roots + _TINY),
                np.sqrt(np.abs(bend) / 2),
            )
            steps = (targets - np.copysign(roots, distances)) / (slopes * widths + _TINY)
            stepped = np.minimum(np.maximum(positions + steps, 0.0), 1.0)
            positions, before = np.where(moving, stepped, positions), positions
            moving = np.abs(positions - before) > _LAST_NEWTON_STEP
            if not moving.any():
                break
    return positions


def _evaluate(polynomials: Floats, positions: Floats) -> Floats:
    return np.asarray(np.einsum("nkd,nd->kn", polynomials, positions[:, None] ** _DEGREES))
