"""One target's value: the doubly robust estimate, its interval, and whether to believe them."""

import math
from dataclasses import dataclass

import numpy as np

from service.core.policies.contextual.sample import Floats

_Z = 2.1  # Not 1.96: the variance is itself estimated, often from a few heavy rows.
_FEWEST_EFFECTIVE_ROWS = 30
_STANDARD_ERRORS = 3.0  # That the mean weight may stray from 1 before that counts.
_MOST_UNSEEN = 0.02


@dataclass(frozen=True)
class Estimate:
    """A target's reward per row. Where the log cannot answer, a `note` replaces the interval.

    `ips` and `snips` are the plain and the self-normalised inverse-propensity estimates.
    """

    target: str
    estimate: float | None
    interval: tuple[float, float] | None
    effective_rows: float
    ips: float | None = None
    snips: float | None = None
    note: str | None = None


@dataclass(frozen=True)
class Overlap:
    """The rows in which the target might have played the logged arm, out of `rows` in all.

    A weight is the target's chance of that arm over the logged one. `residuals` are the values
    less the model's, and `expected` is what the model gives the target in those rows. Its mean
    and variance over all rows are `model_mean` and `model_variance`.
    """

    rows: int
    weights: Floats
    values: Floats
    residuals: Floats
    expected: Floats
    model_mean: float
    model_variance: float


def estimate(target: str, overlap: Overlap, lowest: float, highest: float) -> Estimate:
    """`lowest` and `highest` are the values that a row might have."""
    weights, rows = overlap.weights, overlap.rows
    if not len(weights):
        return Estimate(target, None, None, 0.0, note="the log never played what this target would")
    shares = weights / weights.sum()
    effective_rows = 1 / float(shares @ shares)
    correction = float(shares @ overlap.residuals)
    value = min(max(overlap.model_mean + correction, lowest), highest)

    errors = overlap.residuals - correction
    # The few heaviest rows may happen to be quiet ones, so all rows' spread is a floor.
    spread = max(np.square(shares) @ np.square(errors), shares @ np.square(errors) / effective_rows)
    together = shares * errors @ (overlap.expected - overlap.model_mean)
    variance = float(spread + max(overlap.model_variance + 2 * together, 0) / rows)
    low, high = _interval(value, variance, effective_rows, lowest, highest)

    # Weights average 1 if the log could have played the target everywhere. What they lack is the
    # share of rows of which it says nothing, and which might have given any value.
    mean_weight = float(weights.sum()) / rows
    stray = _STANDARD_ERRORS * mean_weight * math.sqrt(max(1 / effective_rows - 1 / rows, 0))
    unseen = max(1 - mean_weight - stray - 1e-6, 0)
    low, high = low - unseen * (low - lowest), high + unseen * (highest - high)
    note = _doubt(effective_rows, rows, unseen, mean_weight, stray)
    plain = float(weights @ overlap.values) / rows, float(shares @ overlap.values)
    return Estimate(target, value, None if note else (low, high), effective_rows, *plain, note)


def _interval(
    value: float, variance: float, rows: float, lowest: float, highest: float
) -> tuple[float, float]:
    """As Agresti and Coull's: with two more rows at each extreme, for those not yet seen."""
    centre = (rows * value + 2 * (lowest + highest)) / (rows + 4)
    squares = rows * (rows * variance + (value - centre) ** 2)
    squares += 2 * ((lowest - centre) ** 2 + (highest - centre) ** 2)
    margin = _Z * math.sqrt(squares) / (rows + 4)
    return max(min(centre - margin, value), lowest), min(max(centre + margin, value), highest)


def _doubt(
    effective_rows: float, rows: int, unseen: float, mean_weight: float, stray: float
) -> str | None:
    if unseen > _MOST_UNSEEN:
        return (
            f"the log cannot answer this: in {unseen:.0%} of its rows or more, this target's arm "
            "had little or no chance of being played"
        )
    if effective_rows < _FEWEST_EFFECTIVE_ROWS:
        cause = (
            "it is too short"
            if rows < _FEWEST_EFFECTIVE_ROWS
            else ("this target's arms were played too rarely, or with tiny propensities")
        )
        return (
            f"the log cannot answer this: {cause}, which leaves {effective_rows:.3g} effective rows"
        )
    if mean_weight - 1 > max(2 * stray, 0.05):
        return (
            f"the propensities seem wrong: this target's arms were played {mean_weight:.3g} times "
            "as often as they imply"
        )
    return None
