"""Groups measurements into a few levels, which a Markov model can take as its states."""

from dataclasses import dataclass
from decimal import ROUND_HALF_EVEN, Decimal

import numpy as np
from numpy.typing import NDArray

from service.core.families.base import Floats
from service.lab.logs.cells import spell

_CANDIDATES = 400
_LEAST_OF_AN_EVEN_SHARE = 0.25
_TAIL = 0.001


@dataclass(frozen=True, slots=True)
class Levels:
    """Each level's name and mean, and the highest value of every level but the last."""

    names: list[str]
    means: list[float]
    up_to: list[float]

    def of(self, values: Floats) -> NDArray[np.intp]:
        return np.searchsorted(self.up_to, values, side="left")


def choose_levels(values: Floats, counts: Floats, levels: int) -> Levels:
    """The levels whose means stand in best for the values, by least squares.

    `values` are distinct and rising, at least two, and `counts` says how often each was seen.
    Where it can, every level gets a quarter of an even share, so that its transitions are seen.
    """
    ends = _best_ends(values, counts, min(levels, len(values)))
    starts = np.append(0, ends[:-1])
    means = np.add.reduceat(values * counts, starts) / np.add.reduceat(counts, starts)
    means = np.clip(means, values[starts], values[ends - 1])  # Undoes rounding at a lone value.
    up_to = [_roundest(values[end - 1], values[end]) for end in ends[:-1]]
    names = [*(f"up to {spell(bound)}" for bound in up_to), f"over {spell(up_to[-1])}"]
    return Levels(names, means.tolist(), up_to)


def _best_ends(values: Floats, counts: Floats, levels: int) -> NDArray[np.intp]:
    """Where each level ends in `values`, by dynamic programming over a grid of cuts."""
    seen = np.append(0, counts.cumsum()) / counts.sum()
    by_share = np.searchsorted(seen, np.linspace(0, 1, _CANDIDATES + 1)[1:-1])
    by_rank = np.linspace(0, len(values), _CANDIDATES // 4).round().astype(np.intp)
    widest_gaps = np.diff(values).argsort()[-_CANDIDATES // 10 :] + 1
    cuts = np.unique(np.concatenate([by_share - 1, by_share, by_rank, widest_gaps]))
    # One wild value would otherwise leave no digits for the differences between the rest.
    low, high = values[np.searchsorted(seen, [_TAIL, 1 - _TAIL]) - 1]
    tamed = np.clip(values, low, high) if low < high else values
    weights = np.diff(seen)
    centred = (tamed - weights @ tamed) / np.ptp(tamed)
    sums = np.append(0, (weights * centred).cumsum())[cuts]
    # Entry (i, j) is for a level from cut i to cut j: the part of the variance that it explains.
    shares = seen[cuts] - seen[cuts, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        gains = (sums - sums[:, None]) ** 2 / shares / (weights @ centred**2)
    shortfall = 1 - shares * levels / _LEAST_OF_AN_EVEN_SHARE
    gains = np.where(shares > 0, gains - np.where(shortfall > 0, 1 + shortfall, 0), -np.inf)
    best, came_from = gains[0], []
    for _ in range(levels - 1):
        totals = best[:, None] + gains
        came_from.append(totals.argmax(axis=0))
        best = totals.max(axis=0)
    ends = [len(cuts) - 1]
    for previous in reversed(came_from):
        ends.append(previous[ends[-1]])
    return cuts[ends[::-1]]


def _roundest(low: float, high: float) -> float:
    """A short number in [low, high) near its middle, so that new values fall to the nearer side."""
    middle = Decimal((low + high) / 2)
    for place in range(middle.adjusted() + 1, middle.adjusted() - 17, -1):
        bound = float(middle.quantize(Decimal(1).scaleb(place), ROUND_HALF_EVEN))
        if low <= bound < high and (bound - low) <= 0.75 * (high - low):
            return bound
    return float(low)
