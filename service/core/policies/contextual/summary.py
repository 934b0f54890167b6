"""What a model says of recent traffic: what context earns, who gets which arm, and why.

It is plain data, in scores and arm positions. The report gives it units and names.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from service.core.policies.budget import spending_of
from service.core.policies.contextual.predictor import CostModel, FittedModel
from service.core.policies.contextual.sample import (
    NO_CATEGORY,
    Columns,
    Flags,
    Floats,
    Ints,
    Sample,
    random_rows,
)
from service.core.state import BanditState

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 100, 2_000, 200_000
_MOST_PRICED_CELLS = 2_000_000
_ROWS_TO_SHUFFLE, _FEATURES_TO_SHUFFLE, _MOST_FEATURES = 300, 16, 10
# A row's inverse propensity is capped at this many even splits', and at this share of all rows.
_LARGEST_WEIGHT, _LARGEST_SHARE = 50.0, 0.03
_FEW_CONTEXTS = 0.02
_CHANGE_ERRORS = 4.0
_DEPTH = 3
_LEAST_SHARE, _LEAST_ROWS = 0.03, 20  # No segment describes only a few plays.
_LEAST_GAIN = 0.04  # Of all that choosing by context could gain.


def summarise(
    state: BanditState, sample: Sample, fitted: FittedModel, costs: CostModel | None
) -> dict[str, Any]:
    """Under a price, every figure but `arm_means` is of the score less the price of the cost."""
    predictor, plays, count = fitted.predictor, state.plays, len(state.arms)
    summary: dict[str, Any] = {"gain": None, "varies": False, "segments": [], "features": []}
    active = np.flatnonzero([state.arms[arm].usage.active for arm in predictor.arms])
    arms, rows = predictor.arms[active], _present_plays(sample)
    if len(rows) < _FEWEST_ROWS or len(active) <= plays:
        return summary

    def penalties(contexts: Columns) -> Floats:
        if not (spending := spending_of(state)):
            return np.broadcast_to(0.0, (contexts.rows, count))
        relative = costs.all_relative(contexts, count) if costs else np.ones((contexts.rows, count))
        return spending.quote.price * spending.mean_costs() * relative

    def expected(contexts: Columns) -> Floats:
        means = predictor.centre + predictor.scale * predictor.means(contexts)[:, active]
        return np.asarray(means - penalties(contexts)[:, arms])

    rows = rows[-(_MOST_PRICED_CELLS // count) :] if state.quote else rows
    recent = sample.take(rows)
    recent.scores -= penalties(recent.contexts)[np.arange(len(rows)), recent.arms]
    most = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // len(predictor.arms)))
    shown = recent.contexts.take(random_rows(len(rows), most))
    means = expected(shown)
    unsure = predictor.variances_of_mean(shown)[active] * predictor.scale**2
    summary["gain"], fixed = _gain(recent, fitted.residuals[rows], arms, means, unsure, plays)
    gross = fixed + penalties(shown)[:, arms].mean(axis=0)
    summary["arm_means"] = list(zip(arms.tolist(), gross.tolist(), strict=True))
    best = np.searchsorted(arms, summary["gain"]["arms"])
    rivals = np.delete(means, best, axis=1).max(axis=1)
    if np.mean(rivals > means[:, best].min(axis=1)) > _FEW_CONTEXTS:
        names = predictor.features()[:_FEATURES_TO_SHUFFLE]
        few = shown.take(random_rows(shown.rows, _ROWS_TO_SHUFFLE))
        features = _importances(expected, names, few)
        segments = _segments(shown, [name for name, _ in features], means)
        described = [_describe(text, means[at], len(means), arms, best) for text, at in segments]
        summary |= {"varies": True, "features": features, "segments": described}
    return summary


def _present_plays(sample: Sample) -> Ints:
    """The rows that show the policy as it is now.

    They are the newer half of its own plays, less any from before their mean score last changed,
    as it does when arms are added or retired.
    """
    rows = np.flatnonzero(~np.isnan(sample.propensities))
    rows = rows[len(rows) // 2 :]
    while len(rows) >= 2 * _FEWEST_ROWS:
        # Binary segmentation, by the two-sample z of every split.
        scores, later = sample.scores[rows], np.arange(len(rows) - 1, 0, -1)
        spreads = np.sqrt(scores.var() * later * later[::-1] / len(rows)) + 1e-300
        surprises = np.abs(np.cumsum(scores - scores.mean()))[:-1] / spreads
        surprises[np.minimum(later, later[::-1]) < _FEWEST_ROWS] = 0
        if surprises.max() < _CHANGE_ERRORS:
            break
        rows = rows[surprises.argmax() + 1 :]
    return rows


def _gain(
    recent: Sample, residuals: Floats, arms: Ints, means: Floats, unsure: Floats, plays: int
) -> tuple[dict[str, Any], Floats]:
    """What was earned against the best fixed arms, and each arm's doubly robust mean.

    That is the model's mean plus its residuals, weighted by capped inverse propensities. Where an
    arm was hardly tried it trusts the model, whose variance `unsure` then widens the interval.
    """
    largest = min(_LARGEST_WEIGHT * len(arms), len(recent) * _LARGEST_SHARE)
    weights, size = 1 / np.maximum(recent.propensities, 1 / largest), int(arms[-1]) + 1
    totals = np.maximum(np.bincount(recent.arms, weights, size), len(recent) / plays)
    corrections = weights * residuals / totals[recent.arms]
    fixed = means.mean(axis=0) + np.bincount(recent.arms, corrections, size)[arms]
    best = np.argsort(-fixed, kind="stable")[:plays]

    terms = (recent.scores - recent.scores.mean()) / len(recent)
    terms -= np.isin(recent.arms, arms[best]) * corrections / plays
    variance = terms @ terms + means[:, best].mean(axis=1).var() / len(means)
    gain = {
        "arms": arms[best].tolist(),
        "fixed": float(fixed[best].mean()),
        "earned": float(recent.scores.mean()),
        "error": math.sqrt(variance + unsure[best].sum() / plays**2),
    }
    return gain, fixed


def _importances(
    expected: Callable[[Columns], Floats], names: list[str], contexts: Columns
) -> list[list[Any]]:
    """Each feature's share of what the choices would lose if it were shuffled among contexts."""
    means, rows, losses = expected(contexts), np.arange(contexts.rows), {}
    for name in names:
        misled = expected(contexts.shuffled(name, np.random.default_rng(0).permutation(rows)))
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


class _Question(NamedTuple):
    yes: str
    no: str
    answers: Flags
    implies: tuple[str, ...] = ()  # Earlier answers that begin like this are redundant after a yes.


def _segments(contexts: Columns, names: list[str], means: Floats) -> list[tuple[str, Ints]]:
    """Each group's description and rows, the largest first. `means` has a column an arm."""
    questions = [question for name in names for question in _questions(contexts, name)]
    if not questions:
        return []
    answers = np.array([question.answers for question in questions])
    least_rows = max(_LEAST_ROWS, _LEAST_SHARE * len(means))
    least_gain = _LEAST_GAIN * (means.max(axis=1).sum() - means.sum(axis=0).max())

    def split(rows: Ints, said: list[str], depth: int) -> list[tuple[str, Ints]]:
        whole = [(" and ".join(said), rows)]
        if not depth:
            return whole
        totals, sizes = means[rows].sum(axis=0), answers[:, rows].sum(axis=1)
        if_yes = answers[:, rows] @ means[rows]
        gains = if_yes.max(axis=1) + (totals - if_yes).max(axis=1) - totals.max()
        gains[np.minimum(sizes, len(rows) - sizes) < least_rows] = -np.inf
        if gains.max() <= least_gain:
            return whole
        best = questions[gains.argmax()]
        yes = best.answers[rows]
        unimplied = [text for text in said if not text.startswith(best.implies)]
        return [
            *split(rows[yes], [*unimplied, best.yes], depth - 1),
            *split(rows[~yes], [*said, best.no], depth - 1),
        ]

    groups = split(np.arange(len(means)), [], _DEPTH)
    return sorted(groups, key=lambda group: -len(group[1])) if len(groups) > 1 else []


def _questions(contexts: Columns, name: str) -> Iterator[_Question]:
    if name in contexts.numbers:
        values = contexts.numbers[name]
        missing = np.isnan(values)
        yield _Question(f"{name} is missing", f"{name} is given", missing)
        for cut in _cuts(values[~missing]):
            rest = f"{name} ≥ {cut:g}"
            no = f"({rest} or missing)" if missing.any() else rest
            yield _Question(f"{name} < {cut:g}", no, values < cut, (f"{name} < ",))
    if name in contexts.categories:
        column = contexts.categories[name]
        codes, counts = np.unique(column, return_counts=True)
        labels = contexts.labels | {NO_CATEGORY: "missing"}
        for code in codes[counts >= _LEAST_ROWS].tolist():
            if code in labels:
                others = [other for other in codes[:3].tolist() if other != code]
                only_other = labels.get(others[0]) if len(others) == 1 else None
                no = f"{name} is {only_other or 'not ' + labels[code]}"
                yield _Question(
                    f"{name} is {labels[code]}", no, column == code, (f"{name} is not ",)
                )


def _cuts(values: Floats) -> list[float]:
    """Round numbers, at which groups of about a twentieth of the values begin."""
    if not len(values):
        return []
    quantiles = np.quantile(values, np.linspace(0.05, 0.95, 19), method="higher")
    for digits in range(2, 6):
        cuts = {float(f"{quantile:.{digits}g}") for quantile in quantiles}
        if len(cuts) >= 0.8 * len(set(quantiles)):
            break
    return sorted(cuts)
