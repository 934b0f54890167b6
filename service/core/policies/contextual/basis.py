"""The functions of an encoded context that an arm's expected score is a weighted sum of.

They are a constant, the vector's principal components, and Gaussian bumps at the centres of
clusters of contexts. The bumps stand in for a kernel (Nyström's method), and fit smooth effects.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from service.core.policies.contextual.arrays import Floats, some_of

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
        rows = vectors[some_of(len(vectors), _ROWS_TO_LOOK_AT)] - mean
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
