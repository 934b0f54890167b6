"""What a model says of recent traffic: what context earns, who gets which arm, and why.

It is plain data, in scores and arm positions. The report gives it units and names.
"""

import math
from typing import Any

import numpy as np

from service.core.policies.contextual.arrays import Floats, Ints
from service.core.policies.contextual.columns import Columns
from service.core.policies.contextual.fitting import Fit
from service.core.policies.contextual.predictor import Predictor
from service.core.policies.contextual.sample import Sample
from service.core.policies.contextual.segments import find_segments
from service.core.state import BanditState

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 100, 2_000, 200_000
_ROWS_TO_SHUFFLE, _FEATURES_TO_SHUFFLE, _MOST_FEATURES = 300, 16, 10
_LARGEST_WEIGHT, _LARGEST_SHARE = 50.0, 0.03  # Of one row: over an even split's, and of all rows.
_FEW_CONTEXTS = 0.02


def summarise(state: BanditState, sample: Sample, fitted: Fit) -> dict[str, Any]:
    predictor, plays = fitted.predictor, state.plays
    summary: dict[str, Any] = {"gain": None, "varies": False, "segments": [], "features": []}
    recent = np.flatnonzero(~np.isnan(sample.propensities))
    recent = recent[len(recent) // 2 :]
    active = np.flatnonzero([state.arms[arm].usage.active for arm in predictor.arms])
    if len(recent) < _FEWEST_ROWS or len(active) <= plays:
        return summary
    most = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // len(predictor.arms)))
    shown = sample.take(np.random.default_rng(0).permutation(recent)[:most])
    means = predictor.centre + predictor.scale * predictor.means(shown.contexts)[:, active]
    arms = predictor.arms[active]

    residuals = fitted.residuals[recent]
    gain, best = _gain(predictor, sample.take(recent), residuals, shown, means, active, plays)
    rivals = np.delete(means, best, axis=1).max(axis=1)
    varies = bool(np.mean(rivals > means[:, best].min(axis=1)) > _FEW_CONTEXTS)
    if not varies:
        return {**summary, "gain": gain}
    features = _importances(predictor, shown.contexts.take(slice(_ROWS_TO_SHUFFLE)), active)
    segments = find_segments(shown.contexts, [name for name, _ in features], means)
    return {
        "gain": gain,
        "varies": True,
        "features": features,
        "segments": [
            _describe(text, means[rows], len(means), arms, best) for text, rows in segments
        ],
    }


def _gain(
    predictor: Predictor,
    recent: Sample,
    residuals: Floats,
    shown: Sample,
    means: Floats,
    active: Ints,
    plays: int,
) -> tuple[dict[str, Any], Ints]:
    """What was earned, against the model's mean for the best fixed arms and its errors on them.

    The errors are weighted by inverse propensities, capped: where an arm was hardly tried, this
    trusts the model, and the model's own uncertainty widens the interval.
    """
    largest = min(_LARGEST_WEIGHT * len(active), len(recent) * _LARGEST_SHARE)
    weights = 1 / np.maximum(recent.propensities, 1 / largest)
    arms, size = predictor.arms[active], int(predictor.arms[-1]) + 1
    totals = np.maximum(np.bincount(recent.arms, weights, size), len(recent) / plays)
    corrections = weights * residuals / totals[recent.arms]
    fixed = means.mean(axis=0) + np.bincount(recent.arms, corrections, size)[arms]
    best = np.argsort(-fixed, kind="stable")[:plays]

    terms = (recent.scores - recent.scores.mean()) / len(recent)
    terms -= np.isin(recent.arms, arms[best]) * corrections / plays
    unsure = predictor.variances_of_mean(shown.contexts)[active[best]].sum() / plays**2
    variance = terms @ terms + means[:, best].mean(axis=1).var() / len(means)
    gain = {
        "arms": arms[best].tolist(),
        "fixed": float(fixed[best].mean()),
        "earned": float(recent.scores.mean()),
        "error": math.sqrt(variance + unsure * predictor.scale**2),
    }
    return gain, best


def _importances(predictor: Predictor, contexts: Columns, active: Ints) -> list[list[Any]]:
    """Each feature's share of what the choices would lose if it were shuffled among contexts."""
    means = predictor.means(contexts)[:, active]
    rows, losses = np.arange(contexts.rows), {}
    for name in predictor.features()[:_FEATURES_TO_SHUFFLE]:
        misled = predictor.means(contexts.shuffled(name, np.roll(rows, 1)))[:, active]
        losses[name] = float(np.mean(means.max(axis=1) - means[rows, misled.argmax(axis=1)]))
    total = sum(losses.values())
    ranked = sorted(losses, key=lambda name: -losses[name])[:_MOST_FEATURES]
    return [[name, losses[name] / total] for name in ranked if losses[name] > total / 100]


def _describe(text: str, means: Floats, of: int, arms: Ints, best: Ints) -> dict[str, Any]:
    wins = np.bincount(means.argmax(axis=1))
    return {
        "text": text,
        "share": len(means) / of,
        "arm": int(arms[wins.argmax()]),
        "arm_share": float(wins.max() / len(means)),
        "mean": float(means[:, wins.argmax()].mean()),
        "fixed": float(means[:, best[0]].mean()),
    }
