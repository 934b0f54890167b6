"""Turns contexts and arm features into vectors of numbers near 1 in size, with no schema.

A number becomes a score of its rank, so neither its unit nor its outliers matter. A common
category, and the presence of what is sometimes missing, each become a flag. A list is
centred and scaled as a whole, which keeps an embedding's geometry. Anything new is ignored.

An encoder is stored and outlives the contexts, so it holds only rounded values and keyed hashes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.special import ndtr, ndtri

from service.core.policies.contextual.sample import (
    CATEGORIES,
    LARGEST_IN_LIST,
    LISTS,
    NO_CATEGORY,
    Columns,
    Features,
    Floats,
    Ints,
    category_code,
    random_rows,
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

    Row i of `knots` and `scores` is the piecewise linear map from number i to its score.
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
                lines[name] = _rank_scores(present)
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

    def one(self, context: Features, key: bytes) -> Floats:
        vector = np.zeros(len(self.names), np.float32)
        numbers, number_at = self._typical.copy(), self._number_at
        for name, value in context.items():
            kind = type(value)
            if kind in CATEGORIES:
                if (at := self._flag_at.get((name, category_code(value, key)))) is not None:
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


def _rank_scores(values: Floats) -> tuple[Floats, Floats]:
    """Knots are the means of groups of neighbouring values, and scores their normal scores."""
    some = values[random_rows(len(values), _ROWS_FOR_KNOTS)]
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
    return coarse_knots(knots[padded]), scores[padded]


def coarse_knots(knots: Floats) -> Floats:
    """Rounds each knot by up to a sixteenth of the gap to its nearest neighbour.

    A knot may be the mean of one visitor's values, which must not be stored.
    """
    distinct, places = np.unique(knots, return_inverse=True)
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    return coarse(distinct, np.minimum(gaps[:-1], gaps[1:]))[places]


def coarse(values: Floats, spreads: Floats | float) -> Floats:
    """Rounds to a power of two that is an eighth to a sixteenth of the spread."""
    steps = np.ldexp(1.0, np.maximum(np.frexp(spreads)[1] - 4, -1074))
    return np.asarray(np.round(values / steps) * steps, values.dtype)


def _centre_and_scale(column: Floats) -> tuple[Floats, float]:
    present = np.maximum(np.count_nonzero(~np.isnan(column), axis=0), 1)
    centre = (np.nansum(column, axis=0, dtype=float) / present).astype(np.float32)
    squares = np.nansum(np.square(column - centre), axis=0, dtype=float)
    scale = np.sqrt(np.mean(squares / present))
    # Where a place never varies, its mean is a value that was sent, and it tells nothing anyway.
    varies = np.fmax.reduce(column) > np.fmin.reduce(column)
    return coarse(centre, scale) * varies, float(coarse(scale, scale))


def _scaled(values: Floats, centre: Floats, scale: float) -> Floats:
    limit = _LIST_LIMIT * scale
    return np.clip(values - centre, -limit, limit) / scale


_MOST_TRAITS, _MOST_LANDMARKS = 24, 200


def arm_traits(arm_features: Mapping[int, Features], arms: int) -> Floats:
    """A row an arm: the principal components of a linear and a Gaussian kernel on the features."""
    columns = Columns.of([arm_features.get(arm, {}) for arm in range(arms)] if arm_features else [])
    encoder = Encoder.fit(columns, least_rows=2)
    if not encoder.names:
        return np.zeros((arms, 0))
    vectors = encoder.many(columns).astype(float)
    vectors -= vectors.mean(axis=0)
    # Each feature counts alike, be it one number or an embedding.
    feature = np.unique(encoder.names, return_inverse=True)[1]
    variances = np.bincount(feature, vectors.var(axis=0))
    vectors /= np.sqrt(np.maximum(variances, 1e-9) * len(variances))[feature]

    landmarks = random_rows(arms, _MOST_LANDMARKS)
    products, halves = vectors @ vectors[landmarks].T, np.square(vectors).sum(axis=1) / 2
    kernel = products + np.exp(products - halves[:, None] - halves[landmarks])
    values, axes = np.linalg.eigh(kernel[landmarks])
    kept = np.flatnonzero(values > 1e-6 * values[-1])[::-1][:_MOST_TRAITS]
    traits = kernel @ (axes[:, kept] / np.sqrt(values[kept]))
    traits -= traits.mean(axis=0)
    return np.asarray(traits / (np.sqrt(np.square(traits).sum(axis=1).mean()) or 1))


def resemblance(traits: Floats, known: Ints) -> tuple[Floats, Floats]:
    """Traits centred on the known arms', and a matrix from their leads to each trait's effect."""
    centred = traits - traits[known].mean(axis=0)
    gram = centred[known].T @ centred[known] + 0.1 * np.eye(traits.shape[1])
    return centred, np.linalg.solve(gram, centred[known].T)
