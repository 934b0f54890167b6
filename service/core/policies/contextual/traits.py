"""Arm features as a few numbers an arm, which are close for arms that resemble each other."""

from collections.abc import Mapping

import numpy as np

from service.core.policies.contextual.arrays import Floats, Ints, some_of
from service.core.policies.contextual.columns import Columns, Features
from service.core.policies.contextual.encoding import Encoder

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

    landmarks = some_of(arms, _MOST_LANDMARKS)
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
