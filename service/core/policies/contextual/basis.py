"""The functions of an encoded context that an arm's expected score is a weighted sum of.

They are a constant, the vector's principal components, and Gaussian bumps at the centres of
clusters of contexts. The bumps approximate a kernel (Nyström's method), and fit smooth effects.
Each column is first scaled by the evidence that it affects the rewards, so that a few useful
features stand out among many that are noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, logsumexp

from service.core.policies.contextual.sample import Floats, Ints, random_rows

# Variances of a real effect to weigh against none, in units of its squared standard error.
_EFFECT_SIZES = np.array([1.0, 4.0, 16.0, 100.0])[:, None, None]
_MOST_PAIRED, _MOST_PAIRED_ARMS = 48, 64
_MOST_CELLS_AN_ARM = 4_000_000
_FLOOR = 0.02  # Of the mean weight, which every column keeps.


def relevance(
    vectors: Floats, numbers: int, surprises: Floats, by_arm: dict[int, Ints], traits: Floats
) -> Floats:
    """A weight above 0 for each column. The first `numbers` columns may act non-linearly.

    `surprises` are scores less their arm's mean, times their row's weight.
    """
    width = vectors.shape[1]
    by_arm = {arm: rows[-(_MOST_CELLS_AN_ARM // width) :] for arm, rows in by_arm.items()}
    tests = [_sums(_shapes(vectors[rows], numbers), surprises[rows]) for rows in by_arm.values()]
    sums, variances = (np.array(part) for part in zip(*tests, strict=True))
    # A feature may move one arm, all arms alike, or the arms that share a trait.
    views = [np.ones((len(by_arm), 1)), *([traits] if traits.size else [])]
    squares = [_squared_z(sums, variances)]
    squares += [_squared_z(view.T @ sums, np.square(view.T) @ variances) for view in views]
    evidence = logsumexp([_log_bayes_factor(square) for square in squares], axis=0)
    evidence -= np.log(len(squares))
    excess = np.max([np.maximum(square - 1, 0).sum(axis=0) for square in squares], axis=0)
    column = np.concatenate([np.arange(width), np.tile(np.arange(numbers), 2)])
    strength = np.bincount(column, _chance_of_effect(evidence) * excess, width).astype(float)
    if width > 1:
        paired = np.argsort(-strength, kind="stable")[:_MOST_PAIRED]
        strength[paired] += _pair_strength(vectors[:, paired], surprises, by_arm)
    weights = np.sqrt(strength + 1) - 1 + 1e-3
    return np.asarray(weights + _FLOOR * weights.mean())


def _shapes(vectors: Floats, numbers: int) -> Floats:
    """The columns, then a bend and a wave of each number."""
    scores = vectors[:, :numbers]
    return np.hstack([vectors, np.cos(1.5 * scores), np.sin(3 * scores)])


def _sums(columns: Floats, surprises: Floats) -> tuple[Floats, Floats]:
    """Each column's covariance with the surprises, as a sum, and its variance under no effect."""
    centred = columns - columns.mean(axis=0)
    sums = surprises @ centred
    squares = np.square(centred, out=centred)
    # The larger of two estimates, so that one click in a rare category proves nothing.
    noise = np.square(surprises)
    return sums, np.maximum(noise @ squares, noise.mean() * squares.sum(axis=0))


def _squared_z(sums: Floats, variances: Floats) -> Floats:
    return np.divide(np.square(sums), variances, out=np.ones(sums.shape), where=variances > 1e-9)


def _log_bayes_factor(squares: Floats) -> Floats:
    """For each column, of an effect in about half of the rows against none in any."""
    each = (squares * _EFFECT_SIZES / (1 + _EFFECT_SIZES) - np.log1p(_EFFECT_SIZES)) / 2
    sized = (np.logaddexp(each, 0) - np.log(2)).sum(axis=1)
    return np.asarray(logsumexp(sized, axis=0) - np.log(len(_EFFECT_SIZES)))


def _chance_of_effect(evidence: Floats) -> Floats:
    """The share of real effects is itself estimated, so many tests need more evidence each."""
    chances = np.zeros(len(evidence))
    for _ in range(10):
        share = (chances.sum() + 0.2) / (len(evidence) + 1)
        chances = expit(evidence + np.log(share / (1 - share)))
    return chances


def _pair_strength(vectors: Floats, surprises: Floats, by_arm: dict[int, Ints]) -> Floats:
    """Finds pairs of columns that matter only together."""
    width = vectors.shape[1]
    first, second = np.triu_indices(width, 1)
    squares = np.array([square[first, second] for square in _pairs(vectors, surprises, by_arm)])
    excess = np.maximum(squares - 1, 0).sum(axis=0)
    strength = _chance_of_effect(_log_bayes_factor(squares)) * excess
    strongest = np.zeros((width, width))
    strongest[first, second] = strongest[second, first] = strength
    return np.asarray(strongest.max(axis=0))


def _pairs(vectors: Floats, surprises: Floats, by_arm: dict[int, Ints]) -> Iterator[Floats]:
    for rows in sorted(by_arm.values(), key=len)[-_MOST_PAIRED_ARMS:]:
        centred = vectors[rows] - vectors[rows].mean(axis=0)
        squares, noise = np.square(centred), np.square(surprises[rows])
        sums = (centred.T * surprises[rows]) @ centred
        yield _squared_z(sums, (squares.T * np.maximum(noise, noise.mean())) @ squares)


_MOST_LINES, _MOST_BUMPS = 160, 128
_SHARPNESS, _BUMP_HEIGHT = 1.2, 1.5
_ROWS_TO_LOOK_AT = 4_000
_LEAST_ROWS_A_CLUSTER = 3  # So that no centre is one visitor's context.


@dataclass
class Basis:
    """The constant and the components are `vector @ axes + offsets`. A centre is a column."""

    axes: Floats
    offsets: Floats
    centres: Floats

    def __post_init__(self) -> None:
        # With the constant's help, one product gives all of -|z - c|² / 2 but for |z|².
        halves = (1 - np.square(self.centres).sum(axis=0)) / 2
        self._exponents = _SHARPNESS * np.vstack([halves, self.centres])

    @classmethod
    def fit(
        cls, vectors: Floats, relevance: Floats, most: int, random: np.random.Generator
    ) -> "Basis":
        """At most `most` functions. The components' variances sum to 1."""
        mean = vectors.mean(axis=0)
        rows = vectors[random_rows(len(vectors), _ROWS_TO_LOOK_AT)] - mean
        spreads = np.sqrt(np.maximum(np.square(rows).mean(axis=0), 0.05))
        scales = np.sqrt(relevance / spreads).astype(np.float32)
        lines = min(vectors.shape[1], _MOST_LINES, most * 2 // 3)
        axes = scales[:, None] * _main_axes(rows * scales, lines, random)
        axes /= np.sqrt(np.square(rows @ axes).sum(axis=1).mean()) or 1
        centres = _clusters(rows @ axes, min(_MOST_BUMPS, most - 1 - axes.shape[1]), random)
        offsets = np.insert(-mean @ axes, 0, 1)
        return cls(np.insert(axes, 0, 0, axis=1), offsets, centres.T.copy())

    @classmethod
    def constant(cls, width: int) -> "Basis":
        no_centres = np.zeros((0, 0), np.float32)
        return cls(np.zeros((width, 1), np.float32), np.ones(1, np.float32), no_centres)

    def __call__(self, vectors: Floats) -> Floats:
        """For one vector, or for each row."""
        lines = vectors @ self.axes + self.offsets
        lengths = np.vecdot(lines, lines)[..., None]
        bumps = np.exp(lines @ self._exponents - _SHARPNESS / 2 * lengths)
        return np.concatenate([lines, bumps], axis=-1)

    def whitening(self) -> Floats:
        """Mixes the bumps, so that independent coefficients of the mixtures give the kernel."""
        centres = self.centres.astype(float)
        halves = np.square(centres).sum(axis=0) / 2
        overlaps = np.exp(_SHARPNESS * (centres.T @ centres - halves - halves[:, None]))
        values, axes = np.linalg.eigh(overlaps)
        kept = np.flatnonzero(values > 1e-3)[::-1]
        mixtures = axes[:, kept] * _BUMP_HEIGHT / np.sqrt(values[kept])
        return np.asarray(block_diag(np.eye(len(self.offsets)), mixtures), np.float32)


def _main_axes(rows: Floats, count: int, random: np.random.Generator) -> Floats:
    """Principal axes, found within a random subspace if the rows are wide."""
    if rows.shape[1] <= 2 * _MOST_LINES:
        span: Floats = np.eye(rows.shape[1], dtype=np.float32)
    else:
        span = random.standard_normal((rows.shape[1], count + 32), np.float32)
        for _ in range(2):
            span = np.linalg.qr(rows.T @ (rows @ span))[0]
    within = rows @ span
    axes = np.linalg.eigh(within.T @ within)[1]
    return np.asarray(span @ axes[:, ::-1][:, :count], np.float32)


def _clusters(points: Floats, most: int, random: np.random.Generator) -> Floats:
    """A few steps of k-means, dropping the clusters that are too small."""
    centres = random.permutation(points)[: min(most, len(points) // (2 * _LEAST_ROWS_A_CLUSTER))]
    for least in (1, 1, _LEAST_ROWS_A_CLUSTER) if len(centres) else ():
        nearest = (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        members = (nearest == np.arange(len(centres))[:, None]).astype(np.float32)
        sizes = members.sum(axis=1)
        centres = (members @ points)[sizes >= least] / sizes[sizes >= least, None]
    return centres
