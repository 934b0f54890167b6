"""Splits contexts into a few groups that can be put in words, each with an arm that suits it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from service.core.policies.contextual.arrays import Flags, Floats, Ints
from service.core.policies.contextual.columns import NO_CATEGORY, Columns

_DEPTH = 3
_LEAST_SHARE, _LEAST_ROWS = 0.03, 20  # No group describes only a few plays.
_LEAST_GAIN = 0.04  # Of all that choosing by context could gain.


class Question(NamedTuple):
    yes: str
    no: str
    answers: Flags
    implies: tuple[str, ...] = ()  # How the answers begin that a yes makes needless.


def find_segments(contexts: Columns, names: list[str], means: Floats) -> list[tuple[str, Ints]]:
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


def _questions(contexts: Columns, name: str) -> Iterator[Question]:
    if name in contexts.numbers:
        values = contexts.numbers[name]
        missing = np.isnan(values)
        yield Question(f"{name} is missing", f"{name} is given", missing)
        for cut in _cuts(values[~missing]):
            rest = f"{name} ≥ {cut:g}"
            no = f"({rest} or missing)" if missing.any() else rest
            yield Question(f"{name} < {cut:g}", no, values < cut, (f"{name} < ",))
    if name in contexts.categories:
        column = contexts.categories[name]
        codes, counts = np.unique(column, return_counts=True)
        labels = contexts.labels | {NO_CATEGORY: "missing"}
        for code in codes[counts >= _LEAST_ROWS].tolist():
            if code in labels:
                others = [other for other in codes[:3].tolist() if other != code]
                only_other = labels.get(others[0]) if len(others) == 1 else None
                no = f"{name} is {only_other or 'not ' + labels[code]}"
                yield Question(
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
