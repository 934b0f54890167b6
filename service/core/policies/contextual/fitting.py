"""Fits a predictor to a sample: a kernel regression, then tables and trees on what it leaves."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from service.core.policies.contextual.arrays import Floats, Ints
from service.core.policies.contextual.basis import Basis
from service.core.policies.contextual.encoding import Encoder
from service.core.policies.contextual.lookups import fit_lookups
from service.core.policies.contextual.predictor import Predictor
from service.core.policies.contextual.regression import Moments, Posterior, regress
from service.core.policies.contextual.relevance import relevance
from service.core.policies.contextual.sample import Sample, rows_by_arm
from service.core.policies.contextual.trees import grow

_LEAST_ROWS_A_FEATURE = 3
# With many arms the basis and the number of draws shrink, to keep to these sizes.
_MOST_GRAM_CELLS, _MOST_COEFFICIENTS = 3_000_000, 200_000
_FEWEST_DRAWS, _MOST_DRAWS = 4, 16
_ROWS_AT_A_TIME = 4_000


@dataclass(slots=True)
class Fit:
    """`residuals` are what the rows' scores would have been missed by, each left out in turn."""

    predictor: Predictor
    residuals: Floats


def fit(sample: Sample, weights: Floats, traits: Floats, seed: int) -> Fit:
    """`traits` has a row for each arm of the experiment, and no columns without arm features."""
    random = np.random.default_rng(seed)
    played, arms = np.unique(sample.arms, return_inverse=True)
    by_arm, traits = rows_by_arm(arms), traits[played]
    scores, centre, scale = _standardised(sample.scores, weights)
    encoder = Encoder.fit(sample.contexts, _LEAST_ROWS_A_FEATURE)
    vectors = encoder.many(sample.contexts)

    basis = Basis.constant(vectors.shape[1])
    bearing: Floats = np.zeros(0)
    if vectors.size:
        means = np.bincount(arms, weights * scores) / np.bincount(arms, weights)
        surprises = (weights * (scores - means[arms])).astype(np.float32)
        bearing = relevance(vectors, len(encoder.numbers), surprises, by_arm, traits)
        basis = Basis.fit(vectors, bearing, math.isqrt(_MOST_GRAM_CELLS // len(played)), random)
    rows = _Rows(basis, basis.whitening(), vectors, scores, weights, by_arm)
    posterior = regress(rows.moments(), traits)
    if posterior.coefficients.shape[1] == 1:
        rows.basis, rows.whitening = Basis.constant(vectors.shape[1]), np.ones((1, 1), np.float32)

    residuals = rows.left_out_residuals(posterior)
    lookups, residuals = fit_lookups(sample.contexts, arms, len(played), residuals, weights)
    forest = grow(vectors, bearing, residuals, weights, by_arm)
    errors = _errors(posterior, _noise_by_arm(arms, residuals, weights, posterior.noise), random)
    coefficients = rows.whitening @ np.hstack([posterior.coefficients.T, errors]).astype(np.float32)
    if not np.isfinite(coefficients).all():
        raise FloatingPointError("the fitted coefficients are not all finite")
    predictor = Predictor(
        played, centre, scale, posterior.noise, encoder, rows.basis, coefficients, forest, lookups
    )
    return Fit(predictor, residuals * scale)


def _standardised(scores: Floats, weights: Floats) -> tuple[Floats, float, float]:
    """With the most extreme few pulled in, so that one huge order cannot steer the model."""
    unusual = np.sort(scores[scores != np.median(scores)])
    if extreme := math.isqrt(len(unusual)) // 8:
        usual = np.median(scores)
        scores = scores.clip(min(unusual[extreme], usual), max(unusual[-1 - extreme], usual))
    centre = float(np.average(scores, weights=weights))
    largest = float(np.abs(scores - centre).max())
    if largest <= 1e-12 * abs(centre):
        return np.zeros(len(scores)), centre, abs(centre) or 1.0
    scale = largest * math.sqrt(np.average(np.square((scores - centre) / largest), weights=weights))
    return (scores - centre) / scale, centre, scale


@dataclass(slots=True)
class _Rows:
    """Basis values are worked out a piece at a time, as all of them would take too much memory."""

    basis: Basis
    whitening: Floats
    vectors: Floats
    scores: Floats
    weights: Floats
    by_arm: dict[int, Ints]

    def moments(self) -> Moments:
        arms, size = len(self.by_arm), self.whitening.shape[1]
        grams, crosses = np.zeros((arms, size, size)), np.zeros((arms, size))
        for arm, rows, values in self._pieces():
            roots = np.sqrt(self.weights[rows])
            weighted = values * roots[:, None]
            grams[arm] += weighted.T @ weighted
            crosses[arm] += (self.scores[rows] * roots) @ weighted
        squares = float(self.weights @ np.square(self.scores))
        return Moments(grams, crosses, squares, float(self.weights.sum()))

    def left_out_residuals(self, posterior: Posterior) -> Floats:
        residuals = self.scores.copy()
        for arm, rows, values in self._pieces():
            spread = values @ posterior.roots[arm].astype(np.float32)
            residuals[rows] -= values @ posterior.coefficients[arm]
            residuals[rows] /= np.maximum(1 - self.weights[rows] * np.vecdot(spread, spread), 0.05)
        return residuals

    def _pieces(self) -> Iterator[tuple[int, Ints, Floats]]:
        for arm, all_rows in self.by_arm.items():
            for start in range(0, len(all_rows), _ROWS_AT_A_TIME):
                rows = all_rows[start : start + _ROWS_AT_A_TIME]
                yield arm, rows, self.basis(self.vectors[rows]) @ self.whitening


def _noise_by_arm(arms: Ints, residuals: Floats, weights: Floats, pooled: float) -> Floats:
    """An arm that varies more than the rest is less sure. One that has varied less may yet."""
    squares = np.square(residuals)
    overall = (weights @ squares + 1) / (weights.sum() + 1)
    own = (np.bincount(arms, weights * squares) + 10 * overall) / (np.bincount(arms, weights) + 10)
    return np.asarray(pooled * np.maximum(own / overall, 1))


def _errors(posterior: Posterior, noise: Floats, random: np.random.Generator) -> Floats:
    arms, size = posterior.coefficients.shape
    draws = min(size, _MOST_DRAWS, max(_FEWEST_DRAWS, _MOST_COEFFICIENTS // (arms * size)))
    signs = random.choice([-1.0, 1.0], (size, draws)) / math.sqrt(draws)
    errors = posterior.roots @ signs * np.sqrt(noise)[:, None, None]
    return np.asarray(errors.transpose(1, 0, 2).reshape(size, -1))
