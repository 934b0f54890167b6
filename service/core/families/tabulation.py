"""Chooses the members at which to tabulate θ as a function of the mean.

Between two neighbours θ is the quintic that matches its value and two derivatives at both. A
piece is halved until a further member, computed exactly, shows that the quintic predicted it.
"""

import numpy as np

from service.core.families.base import Floats
from service.core.families.chains import Flags
from service.core.families.tilting import Points, Tilting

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
    """Members from mean 0 to mean 1, and the worst error in a mean if room ran out, else 0."""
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
