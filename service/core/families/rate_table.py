"""A family's rate function Λ* as a piecewise polynomial, and the bounds that follow from it."""

import math
from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

from service.core.families.base import Family, Floats
from service.core.families.chains import Flags
from service.core.families.tilting import Points, Tilting

_Indices = NDArray[np.intp]
_DEGREES = np.arange(7.0)
_MAX_STEPS = 16
_LAST_NEWTON_STEP = 1e-4
_LAST_SECANT_STEP = 1e-6
_TINY = 1e-300


class RateTable:
    """Means run from 0 to 1. Within a piece, polynomials take t from 0 to 1.

    D(x‖y) = Λ*(x) − Λ*(y) + θ(y)·(y − x) comes from one convex function and its derivative θ,
    so the divergence of close means keeps its relative accuracy.
    """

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
        """`bounds` for one mean and a radius of 0 or more, in plain floats: far quicker."""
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


_END_GAP = 1e-18
_THETA_NOISE = 1e-15
_MEAN_NOISE = 4e-16
_GAIN_FROM_HALVING = 32  # In the limit it is 64.

# Rows: value at 1, slopes at 0 and 1, curvatures at 0 and 1. Columns: t⁰ to t⁵.
_HERMITE = np.array(
    [
        [0, 0, 0, 10, -15, 6],
        [0, 1, 0, -6, 8, -3],
        [0, 0, 0, -4, 7, -3],
        [0, 0, 0.5, -1.5, 1.5, -0.5],
        [0, 0, 0, 0.5, -1, 0.5],
    ]
)
_STRAIGHT = np.array([1.0, 1.0, 1.0, 0.0, 0.0])


def tabulate(tilting: Tilting) -> tuple[Points, float]:
    """Members from mean 0 to mean 1, and the worst error in a mean if room ran out, else 0.

    Between two neighbours θ is the quintic that matches its value and two derivatives at both. A
    piece is halved until a further member, computed exactly, shows that the quintic predicted it.
    """
    # Large chains get fewer members, which keeps their set-up to about a second.
    tolerance = 5e-9 if tilting.states <= 16 else 1e-7
    most_points = 1800 if tilting.states <= 40 else 1100
    points = np.concatenate(
        [_towards_end(tilting, -1)[::-1], tilting.points(np.zeros(1)), _towards_end(tilting, 1)]
    )
    errors = np.diff(points["theta"])
    while True:
        points["mean"] = np.clip(np.maximum.accumulate(points["mean"]), 0, 1)
        shapes, curved = piece_shapes(points)
        rises = np.diff(points["theta"])
        relative = (np.where(curved, errors, rises) - _harmless_errors(points)) / rises
        misplaced = np.where(relative > tolerance, relative * np.diff(points["mean"]), -1.0)
        room = most_points - len(points)
        if misplaced.max() < 0 or room <= 0:
            points["mean"][[0, -1]] = 0.0, 1.0
            return points, max(float(misplaced.max()), 0.0)
        # Room may run out, so the pieces that misplace the mean most go first.
        halved = np.flatnonzero(misplaced >= misplaced.max() / 100)[:room]
        middles = tilting.points(points["theta"][halved] + rises[halved] / 2)
        missed = _misses(points[halved], points[halved + 1], shapes[halved], middles)
        errors[halved] = np.where(curved[halved], missed / _GAIN_FROM_HALVING, rises[halved])
        errors = np.insert(errors, halved, errors[halved])
        points = np.insert(points, halved + 1, middles)


def piece_shapes(points: Points) -> tuple[Floats, Flags]:
    """Each piece's rise in θ as a polynomial in t, from 0 to 1, and whether it is a quintic.

    A piece whose ends differ too much for a quintic to be trusted is a straight line.
    """
    widths, rises = np.diff(points["mean"]), np.diff(points["theta"])
    with np.errstate(all="ignore"):
        ends = np.stack([points[:-1], points[1:]], axis=1)
        runs = widths[:, None] / ends["variance"]
        slopes = runs / rises[:, None]
        curvatures = -slopes * runs * ends["skew"] / ends["variance"]
    curved = ((slopes > 0.6) & (slopes < 1.6) & (np.abs(curvatures) < 2)).all(axis=1)
    conditions = np.column_stack([np.ones(len(rises)), slopes, curvatures])
    return rises[:, None] * (np.where(curved[:, None], conditions, _STRAIGHT) @ _HERMITE), curved


def _towards_end(tilting: Tilting, side: int) -> Points:
    """Members at θ = ±1, ±2, ±4 and so on, until one's mean cannot be told from the end."""
    points = tilting.points(side * 2.0 ** np.arange(8))
    while not (arrived := points["gap"] < _END_GAP).any():
        further = tilting.points(points["theta"][-1] * 2.0 ** np.arange(1, 5))
        points = np.concatenate([points, further])
    return points[: arrived.argmax() + 1]


def _harmless_errors(points: Points) -> Floats:
    """Errors in θ that rounding would cause anyway, or that no divergence would show."""
    widths = np.maximum(np.diff(points["mean"]), 1e-100)
    sizes = np.minimum(np.abs(points["theta"][:-1]), np.abs(points["theta"][1:]))
    from_means = _MEAN_NOISE * (points["mean"][1:] + 0.01) * np.diff(points["theta"]) / widths
    unseen = np.minimum(1e-15 / widths, 1e-8 * sizes)
    return np.asarray(_THETA_NOISE * (1 + sizes) + from_means + unseen)


def _misses(left: Points, right: Points, shapes: Floats, middles: Points) -> Floats:
    """How far each piece's polynomial is from the true θ, judged by value and slope."""
    widths = right["mean"] - left["mean"]
    with np.errstate(all="ignore"):
        powers = ((middles["mean"] - left["mean"]) / widths)[:, None] ** np.arange(6)
        value = left["theta"] + (shapes * powers).sum(axis=1) - middles["theta"]
        slope = (shapes[:, 1:] * np.arange(1, 6) * powers[:, :-1]).sum(axis=1)
        return np.asarray(np.fmax(np.abs(value), np.abs(slope - widths / middles["variance"]) / 4))


_LOGITS = np.linspace(-15, 15, 221)
_MEANS = 1 / (1 + np.exp(-_LOGITS))
_BORDERS = 1 / (1 + np.exp(-(_LOGITS[1:] + _LOGITS[:-1]) / 2))
_SIZES = np.append(np.geomspace(1e-13, 40, 70), 1e4)
_RADII = np.concatenate([-_SIZES[::-1], [0.0], _SIZES])
_LEAST_RADIUS, _MOST_RADIUS = np.array(_RADII[0]), np.array(_RADII[-1])
_LATER_RADII = _RADII[1:]
_ROW_STARTS = np.arange(len(_MEANS)) * len(_RADII)


class RoughBounds:
    """Quick, approximate bounds: a table of how far a bound lies from its mean to the range's end.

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
