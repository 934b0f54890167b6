"""How much each place in the encoded vector seems to bear on the rewards.

Scaling by this lets a few telling features stand out among many that are noise.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, logsumexp

from service.core.policies.contextual.arrays import Floats, Ints, sums_by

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
    strength = sums_by(column, _chance_of_effect(evidence) * excess, width)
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
