"""Predicts each row's value from a model that was fitted on the other folds of the log."""

from dataclasses import dataclass

import numpy as np

from service.core.policies.contextual.predictor import Predictor, fit
from service.core.policies.contextual.sample import Floats, Ints, Sample

_FOLDS, _FOLDS_OF_A_LONG_LOG, _LONG_LOG = 5, 2, 100_000
_CELLS_AT_A_TIME = 40_000
_MOST_TREE_WALKS = 50_000_000  # Past this, trees would take longer than all the rest.


@dataclass(slots=True)
class Predictions:
    """By row: for the logged arm, for the mean of all arms, and for the best arm.

    The predictions for every arm in every row would be too many, so only their sums are kept.
    """

    logged: Floats
    uniform: Floats
    best: Floats
    best_arms: Ints
    sums: Floats
    squares: Floats


def cross_fit(plays: Sample, arms: int, minimize: bool) -> Predictions:
    rows, random = len(plays), np.random.default_rng(0)
    logged, uniform, best = np.zeros((3, rows))
    found = Predictions(logged, uniform, best, np.zeros(rows, int), np.zeros(arms), np.zeros(arms))
    folds = random.permutation(rows) % (_FOLDS if rows <= _LONG_LOG else _FOLDS_OF_A_LONG_LOG)
    most, step = plays.contexts.most_rows(), -(-_CELLS_AT_A_TIME // arms)
    for fold in range(folds.max() + 1 if rows > 1 else 0):
        others = plays.take(random.permutation(np.flatnonzero(folds != fold))[:most])
        predictor = fit(others, np.ones(len(others)), np.zeros((arms, 0)), seed=fold).predictor
        if predictor.forest and rows * len(predictor.forest.roots) > _MOST_TREE_WALKS:
            predictor.forest = None
        held_out = np.flatnonzero(folds == fold)
        for start in range(0, len(held_out), step):
            _predict(predictor, plays, held_out[start : start + step], minimize, found)
    return found


def _predict(
    predictor: Predictor, plays: Sample, rows: Ints, minimize: bool, into: Predictions
) -> None:
    known = predictor.means(plays.contexts.take(rows)).astype(float) * predictor.scale
    means = np.full((len(rows), len(into.sums)), predictor.centre)
    means[:, predictor.arms] += known
    best = predictor.arms[known.argmin(axis=1) if minimize else known.argmax(axis=1)]
    each = np.arange(len(rows))
    into.logged[rows], into.uniform[rows] = means[each, plays.arms[rows]], means.mean(axis=1)
    into.best[rows], into.best_arms[rows] = means[each, best], best
    into.sums += means.sum(axis=0)
    into.squares += np.square(means).sum(axis=0)
