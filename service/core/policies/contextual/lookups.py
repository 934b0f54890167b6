"""Categories with too many values for flags: a table of each value's effect on each arm."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from service.core.policies.contextual.arrays import Floats, Ints
from service.core.policies.contextual.columns import NO_CATEGORY, Columns, Features, category_code
from service.core.policies.contextual.encoding import MOST_FLAGS_A_FEATURE

_MOST_CELLS = 100_000
_STANDARD_ERRORS = 3.0


@dataclass
class Lookup:
    """A row for each code, in order, and a last one for any other value."""

    name: str
    codes: Ints
    effects: Floats
    variances: Floats

    def __post_init__(self) -> None:
        self._row_of = dict(zip(self.codes.tolist(), count()))

    def row(self, context: Features) -> int:
        value = context.get(self.name)
        return self._row_of.get(category_code(value), -1) if isinstance(value, str) else -1

    def rows(self, columns: Columns) -> Ints:
        return _rows(self.codes, columns.categories.get(self.name, np.zeros(columns.rows, int)))


def fit_lookups(
    columns: Columns, arms: Ints, arm_count: int, residuals: Floats, weights: Floats
) -> tuple[list[Lookup], Floats]:
    """A table for each such feature that has an effect, and the residuals that they leave."""
    lookups, room = [], _MOST_CELLS // arm_count
    for name, column in columns.categories.items():
        codes, counts = np.unique(column[column != NO_CATEGORY], return_counts=True)
        if len(codes) <= MOST_FLAGS_A_FEATURE:
            continue
        commonest = np.argsort(-counts, kind="stable")[:room]
        codes = np.sort(codes[commonest[counts[commonest] > 1]])
        rows = _rows(codes, column)
        known = np.flatnonzero(rows >= 0)
        rows, left, weight = rows[known], residuals[known], weights[known]
        cells, shape = rows * arm_count + arms[known], (len(codes) + 1, arm_count)
        within = _pair_sums(cells, left, weight)
        across = _pair_sums(rows, left, weight) - within
        # What a value does to all arms alike is taken out, as it changes no choice.
        if common := _variance(across):
            left = left - _shrunk(rows, len(codes), left, weight, common)[0][rows]
        if _variance(within, common) and (variance := _variance(within) - common) > 0:
            effects, variances, left = _shrunk(cells, shape[0] * shape[1], left, weight, variance)
            tables = (table.reshape(shape).astype(np.float32) for table in (effects, variances))
            lookups.append(Lookup(name, codes, *tables))
            residuals = residuals.copy()
            residuals[known] = left
            room -= len(codes)
    return lookups, residuals


def _rows(codes: Ints, column: Ints) -> Ints:
    return np.where(np.isin(column, codes), np.searchsorted(codes, column), -1)


def _pair_sums(groups: Ints, residuals: Floats, weights: Floats) -> Floats:
    """Over pairs of rows in one group: the sums of products, of their squares and of weights."""
    weighted = weights * residuals
    return np.array(
        [
            (np.square(np.bincount(groups, each)).sum() - np.square(each).sum()) / 2
            for each in (weighted, np.square(weighted), weights)
        ]
    )


def _variance(pair_sums: Floats, above: float = 0.0) -> float:
    """The variance of the groups' true effects, or 0 unless it is clearly more than `above`."""
    products, squares, pairs = pair_sums
    clear = pairs >= 10 and products - above * pairs > _STANDARD_ERRORS * np.sqrt(abs(squares))
    return float(products / pairs) if clear else 0.0


def _shrunk(
    groups: Ints, size: int, residuals: Floats, weights: Floats, variance: float
) -> tuple[Floats, Floats, Floats]:
    """Each group's posterior mean and variance, and each row's residual were it left out."""
    total = float(np.average(np.square(residuals), weights=weights))
    noise = max(total - variance, total / 10)
    sums = np.bincount(groups, weights * residuals, size)
    rows = np.bincount(groups, weights, size) + noise / variance
    without = (sums[groups] - weights * residuals) / (rows[groups] - weights)
    return sums / rows, noise / rows, residuals - without
