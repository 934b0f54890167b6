"""From a context to a vector of numbers near 1 in size, with no schema.

A number becomes a score of its rank, so neither its unit nor its outliers matter. A common
category, and the presence of what is sometimes missing, each become a flag. A list is
centred and scaled as a whole, which keeps an embedding's geometry. Anything new is ignored.
"""

from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.special import ndtr, ndtri

from service.core.policies.contextual.arrays import Floats, some_of
from service.core.policies.contextual.columns import (
    CATEGORIES,
    LARGEST_IN_LIST,
    LISTS,
    NO_CATEGORY,
    Columns,
    Features,
    category_code,
)

PRESENT = NO_CATEGORY
"""The code of the flag that says that a number or a list was sent."""
MOST_FLAGS_A_FEATURE = 48

_MOST_FLAGS = 256
_KNOT_EDGES = ndtr(np.linspace(-2.7, 2.7, 13))
_KNOTS = len(_KNOT_EDGES) + 1
_ROWS_FOR_KNOTS = 5_000
_LIST_LIMIT = 6.0


@dataclass
class Encoder:
    """The vector holds the numbers, then the flags, then the lists.

    Row i of `knots` and `scores` is the broken line that takes number i to its score.
    """

    numbers: list[str]
    knots: Floats
    scores: Floats
    flag_names: list[str]
    flag_codes: list[int]
    lists: list[str]
    list_centres: list[Floats]
    list_scales: list[float]

    def __post_init__(self) -> None:
        self.names = [*self.numbers, *self.flag_names]
        """The feature that each place in the vector comes from."""
        self._number_at = dict(zip(self.numbers, count()))
        flags = zip(self.flag_names, self.flag_codes, strict=True)
        self._flag_at = dict(zip(flags, count(len(self.numbers))))
        self._list_at = {}
        for name, centre, scale in zip(
            self.lists, self.list_centres, self.list_scales, strict=True
        ):
            self._list_at[name] = len(self.names), centre, scale
            self.names += [name] * len(centre)
        self._presence_at = {n: at for (n, code), at in self._flag_at.items() if code == PRESENT}
        self._lows, self._highs = self.knots[:, :-1].copy(), self.knots[:, 1:].copy()
        self._widths = np.maximum(self._highs - self._lows, np.finfo(float).tiny)
        self._rises = np.diff(self.scores)
        self._typical = [
            float(np.interp(0, s, k)) for s, k in zip(self.scores, self.knots, strict=True)
        ]

    @classmethod
    def fit(cls, columns: Columns, least_rows: int) -> "Encoder":
        """Leaves out what is constant, and what fewer than `least_rows` rows have."""
        lines, flags = {}, []
        for name, column in columns.numbers.items():
            present = column[~np.isnan(column)]
            if len(present) >= least_rows and present.min() < present.max():
                lines[name] = _broken_line(present)
        for name in columns.numbers | columns.lists:
            if least_rows <= (sent := int(columns.has_numbers(name).sum())) < columns.rows:
                flags.append((sent, name, PRESENT))
        for name, codes in columns.categories.items():
            found, rows = np.unique(codes[codes != NO_CATEGORY], return_counts=True)
            for level in np.argsort(-rows, kind="stable")[:MOST_FLAGS_A_FEATURE]:
                if least_rows <= rows[level] < columns.rows:
                    flags.append((int(rows[level]), name, int(found[level])))
        flags = sorted(flags, reverse=True)[:_MOST_FLAGS]
        spreads = {name: _centre_and_scale(column) for name, column in columns.lists.items()}
        spreads = {name: spread for name, spread in spreads.items() if spread[1] > 0}
        return cls(
            list(lines),
            np.array([knots for knots, _ in lines.values()]).reshape(-1, _KNOTS),
            np.array([scores for _, scores in lines.values()]).reshape(-1, _KNOTS),
            [name for _, name, _ in flags],
            [code for _, _, code in flags],
            list(spreads),
            [centre for centre, _ in spreads.values()],
            [scale for _, scale in spreads.values()],
        )

    def one(self, context: Features) -> Floats:
        vector = np.zeros(len(self.names), np.float32)
        numbers, number_at = self._typical.copy(), self._number_at
        for name, value in context.items():
            kind = type(value)
            if kind in CATEGORIES:
                if (at := self._flag_at.get((name, category_code(value)))) is not None:
                    vector[at] = 1
            elif kind in LISTS:
                if len(value) and name in self._presence_at:
                    vector[self._presence_at[name]] = 1
                if name in self._list_at:
                    at, centre, scale = self._list_at[name]
                    given = np.array(value[: len(centre)], float).clip(
                        -LARGEST_IN_LIST, LARGEST_IN_LIST
                    )
                    vector[at : at + len(given)] = _scaled(given, centre[: len(given)], scale)
            elif value is not None and value == value:  # In process, NaN counts as missing.
                if name in number_at:
                    numbers[number_at[name]] = value
                if name in self._presence_at:
                    vector[self._presence_at[name]] = 1
        if numbers:
            along = np.maximum(np.array(numbers, float)[:, None], self._lows)
            along = (np.minimum(along, self._highs) - self._lows) / self._widths
            vector[: len(numbers)] = np.vecdot(along, self._rises) + self.scores[:, 0]
        return vector

    def many(self, columns: Columns) -> Floats:
        """What `one` gives, a row for each context."""
        vectors = np.zeros((columns.rows, len(self.names)), np.float32)
        for name, at in self._number_at.items():
            if name in columns.numbers:
                scores = np.interp(columns.numbers[name], self.knots[at], self.scores[at])
                vectors[:, at] = np.where(np.isnan(scores), 0, scores)
        for (name, code), at in self._flag_at.items():
            if code == PRESENT:
                vectors[:, at] = columns.has_numbers(name)
            elif name in columns.categories:
                vectors[:, at] = columns.categories[name] == code
        for name, (at, centre, scale) in self._list_at.items():
            if name in columns.lists:
                given = columns.lists[name][:, : len(centre)]
                scaled = _scaled(given, centre[: given.shape[1]], scale)
                vectors[:, at : at + given.shape[1]] = np.nan_to_num(scaled, copy=False)
        return vectors


def _broken_line(values: Floats) -> tuple[Floats, Floats]:
    """Knots are the means of groups of neighbouring values, and scores their normal scores."""
    some = values[some_of(len(values), _ROWS_FOR_KNOTS)]
    distinct, counts = np.unique(np.append(some, [values.min(), values.max()]), return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    few = len(distinct) <= 2
    groups = np.arange(len(distinct)) if few else np.searchsorted(_KNOT_EDGES, ranks)
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups, counts)
    knots = np.bincount(groups, counts * distinct) / sizes
    scores = np.bincount(groups, counts * ndtri(ranks)) / sizes
    scores -= np.average(scores, weights=sizes)
    padded = np.minimum(np.arange(_KNOTS), len(knots) - 1)
    return knots[padded], scores[padded]


def _centre_and_scale(column: Floats) -> tuple[Floats, float]:
    present = np.maximum(np.count_nonzero(~np.isnan(column), axis=0), 1)
    centre = (np.nansum(column, axis=0, dtype=float) / present).astype(np.float32)
    squares = np.nansum(np.square(column - centre), axis=0, dtype=float)
    return centre, float(np.sqrt(np.mean(squares / present)))


def _scaled(values: Floats, centre: Floats, scale: float) -> Floats:
    limit = _LIST_LIMIT * scale
    return np.clip(values - centre, -limit, limit) / scale
