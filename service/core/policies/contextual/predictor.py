"""A trained model: each arm's expected score in a context, and how unsure that is."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from service.core.policies.contextual.arrays import Floats, Ints, pack, unpack
from service.core.policies.contextual.basis import Basis
from service.core.policies.contextual.columns import Columns, Features
from service.core.policies.contextual.encoding import Encoder
from service.core.policies.contextual.lookups import Lookup
from service.core.policies.contextual.trees import Forest


@dataclass
class Predictor:
    """Predicts for `arms`, those that had rows, in units of `scale` from `centre`.

    `noise` is the share of the scores' variance that the regression leaves unexplained.
    `coefficients` has a column for each arm's mean, and then several for each arm's error:
    draws from the posterior, scaled so that their squares sum to its variance.
    """

    arms: Ints
    centre: float
    scale: float
    noise: float
    encoder: Encoder
    basis: Basis
    coefficients: Floats
    forest: Forest | None
    lookups: list[Lookup]

    def one(self, context: Features) -> tuple[Floats, Floats]:
        """Means and their variances."""
        count = len(self.arms)
        vector = self.encoder.one(context)
        sums = self.basis(vector) @ self.coefficients
        means, errors = sums[:count], sums[count:].reshape(count, -1)
        variances = np.vecdot(errors, errors)
        if self.forest:
            means = means + self.forest.one(vector, count)
        for lookup in self.lookups:
            row = lookup.row(context)
            means, variances = means + lookup.effects[row], variances + lookup.variances[row]
        return means, variances

    def means(self, contexts: Columns) -> Floats:
        """The means that `one` gives, a row for each context."""
        count = len(self.arms)
        vectors = self.encoder.many(contexts)
        means = self.basis(vectors) @ self.coefficients[:, :count]
        if self.forest:
            means = means + self.forest.many(vectors, count)
        for lookup in self.lookups:
            means = means + lookup.effects[lookup.rows(contexts)]
        return means

    def variances_of_mean(self, contexts: Columns) -> Floats:
        """For each arm, of its mean over those contexts."""
        count = len(self.arms)
        errors = self.basis(self.encoder.many(contexts)).mean(axis=0) @ self.coefficients[:, count:]
        return np.asarray(np.square(errors).reshape(count, -1).sum(axis=1))

    def features(self) -> list[str]:
        """The names that predictions depend on, roughly the most telling first."""
        weights: defaultdict[str, float] = defaultdict(float)
        bearing = np.square(self.basis.axes).sum(axis=1)
        if self.forest:
            split_on = self.forest.columns[np.isfinite(self.forest.thresholds)]
            bearing += np.bincount(split_on, minlength=len(bearing)) / len(split_on)
        for name, weight in zip(self.encoder.names, bearing.tolist(), strict=True):
            weights[name] += weight
        for lookup in self.lookups:
            weights[lookup.name] += 1
        return sorted((name for name in weights if weights[name]), key=lambda n: -weights[n])

    def dump(self) -> dict[str, Any]:
        return dict(pack(self))

    @classmethod
    def load(cls, document: dict[str, Any]) -> "Predictor":
        parts = unpack(document)
        parts["encoder"] = Encoder(**parts["encoder"])
        parts["basis"] = Basis(**parts["basis"])
        parts["forest"] = parts["forest"] and Forest(**parts["forest"])
        parts["lookups"] = [Lookup(**lookup) for lookup in parts["lookups"]]
        return cls(**parts)
