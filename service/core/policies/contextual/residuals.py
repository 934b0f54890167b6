"""Models for what the regression leaves unexplained.

A category with too many values for flags gets a table of each value's effect on each arm.
Thresholds and sharp interactions get boosted trees. XGBoost grows those, and they are kept as
flat arrays, so deciding needs only numpy.
"""

import json
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any

import numpy as np

from service.core.policies.contextual.encoding import MOST_FLAGS_A_FEATURE
from service.core.policies.contextual.sample import (
    NO_CATEGORY,
    Columns,
    Features,
    Floats,
    Ints,
    category_code,
)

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

    def row(self, context: Features, key: bytes) -> int:
        value = context.get(self.name)
        return self._row_of.get(category_code(value, key), -1) if isinstance(value, str) else -1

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


_DEPTH, _TREES_AN_ARM = 4, 10
_MOST_ARMS, _LEAST_ROWS, _MOST_ROWS = 32, 30, 20_000
_MOST_COLUMNS = 48


@dataclass
class Forest:
    """Nodes by number. A node's right child follows its left one, and a leaf leads to itself."""

    columns: Ints
    thresholds: Floats
    lefts: Ints
    values: Floats
    roots: Ints
    arms: Ints
    """The arm that each tree is for."""

    def one(self, vector: Floats, arms: int) -> Floats:
        """What the trees add to each arm's mean."""
        following = self.lefts + (vector.take(self.columns) >= self.thresholds)
        nodes = self.roots
        for _ in range(_DEPTH):
            nodes = following.take(nodes)
        return np.asarray(np.bincount(self.arms, self.values.take(nodes), arms), float)

    def many(self, vectors: Floats, arms: int) -> Floats:
        rows = np.arange(len(vectors))[:, None]
        nodes = np.tile(self.roots, (len(vectors), 1))
        for _ in range(_DEPTH):
            to_the_right = vectors[rows, self.columns[nodes]] >= self.thresholds[nodes]
            nodes = self.lefts[nodes] + to_the_right
        cells = (rows * arms + self.arms).ravel()
        sums = np.bincount(cells, self.values[nodes].ravel(), len(rows) * arms)
        return np.asarray(sums, float).reshape(-1, arms)


@cache
def why_no_trees() -> str | None:
    """XGBoost fails on import where it finds no OpenMP library, as on macOS without libomp."""
    try:
        import xgboost  # noqa: F401
    except (ImportError, OSError, ValueError) as error:  # XGBoostError is a ValueError.
        return " ".join(str(error).split())
    return None


def grow_trees(
    vectors: Floats,
    relevance: Floats,
    residuals: Floats,
    weights: Floats,
    by_arm: dict[int, Ints],
) -> Forest | None:
    """Trees for the most played arms, or None if no split stands out from the noise."""
    if why_no_trees():
        return None
    columns = np.argsort(-relevance, kind="stable")[:_MOST_COLUMNS]
    # Splits need more evidence where the context has explained little, as most are then noise.
    squared_z = 2 + 16 * min(1.0, float(np.average(np.square(residuals), weights=weights))) ** 3
    trees = []
    for arm in sorted(by_arm, key=lambda arm: -len(by_arm[arm]))[:_MOST_ARMS]:
        rows = by_arm[arm][-_MOST_ROWS:]
        if len(rows) >= _LEAST_ROWS and len(columns):
            grown = _boost(
                vectors[np.ix_(rows, columns)], residuals[rows], weights[rows], squared_z
            )
            trees += [(arm, tree) for tree in grown if len(tree["left_children"]) > 1]
    return _flatten(trees, columns) if trees else None


def _boost(
    vectors: Floats, residuals: Floats, weights: Floats, squared_z: float
) -> list[dict[str, Any]]:
    import xgboost

    noise = float(np.average(np.square(residuals), weights=weights)) + 1e-9
    # With rare clicks or heavy tails, a small leaf would be one lucky row.
    kurtosis = float(np.average(residuals**4, weights=weights)) / noise**2
    settings = {
        "max_depth": _DEPTH,
        "eta": 0.25,
        "gamma": squared_z * noise,
        "lambda": 5.0,
        "min_child_weight": max(3.0, kurtosis / 2),
        "colsample_bynode": 0.7,
        "max_bin": 64,
        "base_score": 0.0,
        "nthread": 1,
    }
    data = xgboost.DMatrix(vectors, residuals, weight=weights, nthread=1)
    document = json.loads(xgboost.train(settings, data, _TREES_AN_ARM).save_raw("json"))
    return list(document["learner"]["gradient_booster"]["model"]["trees"])


def _flatten(trees: list[tuple[int, dict[str, Any]]], columns: Ints) -> Forest:
    def gathered(name: str) -> Any:
        return np.concatenate([tree[name] for _, tree in trees])

    sizes = [len(tree["left_children"]) for _, tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    lefts = gathered("left_children")
    leaves = lefts < 0
    # XGBoost keeps a leaf's value where a split has its threshold.
    conditions = gathered("split_conditions").astype(np.float32)
    return Forest(
        columns[gathered("split_indices")],
        np.where(leaves, np.inf, conditions),
        np.where(leaves, np.arange(len(lefts)), lefts + np.repeat(roots, sizes)),
        np.where(leaves, conditions, 0),
        roots,
        np.array([arm for arm, _ in trees]),
    )
