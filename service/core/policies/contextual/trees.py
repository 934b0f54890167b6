"""Boosted trees for what smooth functions miss: thresholds and sharp interactions.

XGBoost grows them. They are then kept as flat arrays, so deciding needs only numpy.
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from service.core.policies.contextual.arrays import Floats, Ints, sums_by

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
        return sums_by(self.arms, self.values.take(nodes), arms)

    def many(self, vectors: Floats, arms: int) -> Floats:
        rows = np.arange(len(vectors))[:, None]
        nodes = np.tile(self.roots, (len(vectors), 1))
        for _ in range(_DEPTH):
            to_the_right = vectors[rows, self.columns[nodes]] >= self.thresholds[nodes]
            nodes = self.lefts[nodes] + to_the_right
        cells = (rows * arms + self.arms).ravel()
        return sums_by(cells, self.values[nodes].ravel(), len(rows) * arms).reshape(-1, arms)


def grow(
    vectors: Floats,
    relevance: Floats,
    residuals: Floats,
    weights: Floats,
    by_arm: dict[int, Ints],
) -> Forest | None:
    """Trees for the most played arms, or None if no split stands out from the noise."""
    columns = np.argsort(-relevance, kind="stable")[:_MOST_COLUMNS]
    # The less of the scores the context has explained, the more a split has to prove.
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
