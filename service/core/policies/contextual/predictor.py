"""A model of each arm's score in a context: a kernel regression, then tables and trees."""

import base64
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np

from service.core.policies.contextual.basis import Basis, relevance
from service.core.policies.contextual.encoding import Encoder, coarse, coarse_knots
from service.core.policies.contextual.regression import Moments, Regression, regress
from service.core.policies.contextual.residuals import Forest, Lookup, fit_lookups, grow_trees
from service.core.policies.contextual.sample import (
    Columns,
    Features,
    Floats,
    Ints,
    Sample,
    keyed,
    rows_by_arm,
)

_LEAST_ROWS_A_FEATURE = 3
# With many arms the basis and the number of draws shrink, to keep to these sizes.
_MOST_GRAM_CELLS, _MOST_COEFFICIENTS = 3_000_000, 200_000
_FEWEST_DRAWS, _MOST_DRAWS = 4, 16
_ROWS_AT_A_TIME = 4_000
_MOST_PRICED_CONTEXTS, _MOST_PRICED_CELLS = 1_000, 16_000
_LATEST_PLAYS, _LEAST_RELATIVE_COST = 100, 0.1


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

    def one(self, context: Features, key: bytes) -> tuple[Floats, Floats]:
        """Means and their variances. `key` is the one that hashed the categories in training."""
        count = len(self.arms)
        vector = self.encoder.one(context, key)
        sums = self.basis(vector) @ self.coefficients
        means, errors = sums[:count], sums[count:].reshape(count, -1)
        variances = np.vecdot(errors, errors)
        if self.forest:
            means = means + self.forest.one(vector, count)
        for lookup in self.lookups:
            row = lookup.row(context, key)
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

    def variances(self, contexts: Columns) -> Floats:
        """The variances that `one` gives, a row for each context."""
        errors = self.basis(self.encoder.many(contexts)) @ self.coefficients[:, len(self.arms) :]
        variances = np.square(errors).reshape(contexts.rows, len(self.arms), -1).sum(axis=2)
        return np.asarray(sum((t.variances[t.rows(contexts)] for t in self.lookups), variances))

    def variances_of_mean(self, contexts: Columns) -> Floats:
        """For each arm, of its mean over those contexts."""
        count = len(self.arms)
        errors = self.basis(self.encoder.many(contexts)).mean(axis=0) @ self.coefficients[:, count:]
        return np.asarray(np.square(errors).reshape(count, -1).sum(axis=1))

    def features(self) -> list[str]:
        """The names that predictions depend on, roughly the most telling first."""
        weights: defaultdict[str, float] = defaultdict(float)
        relevances = np.square(self.basis.axes).sum(axis=1)
        if self.forest:
            split_on = self.forest.columns[np.isfinite(self.forest.thresholds)]
            relevances += np.bincount(split_on, minlength=len(relevances)) / len(split_on)
        for name, weight in zip(self.encoder.names, relevances.tolist(), strict=True):
            weights[name] += weight
        for lookup in self.lookups:
            weights[lookup.name] += 1
        return sorted((name for name in weights if weights[name]), key=lambda n: -weights[n])

    def dump(self) -> dict[str, Any]:
        return dict(_pack(self))

    @classmethod
    def load(cls, document: dict[str, Any]) -> "Predictor":
        parts = _unpack(document)
        parts["encoder"] = Encoder(**parts["encoder"])
        parts["basis"] = Basis(**parts["basis"])
        parts["forest"] = parts["forest"] and Forest(**parts["forest"])
        parts["lookups"] = [Lookup(**lookup) for lookup in parts["lookups"]]
        return cls(**parts)

    def conceal(self, key: bytes) -> None:
        """Converts a model that was stored with exact values and unkeyed category hashes."""
        encoder = self.encoder
        encoder.knots = np.array(list(map(coarse_knots, encoder.knots))).reshape(
            encoder.knots.shape
        )
        encoder.flag_codes = [code and keyed(code, key) for code in encoder.flag_codes]
        encoder.list_centres = list(map(coarse, encoder.list_centres, encoder.list_scales))
        encoder.list_scales = [float(coarse(np.array(s), s)) for s in encoder.list_scales]
        for lookup in self.lookups:
            codes = np.array([keyed(code, key) for code in lookup.codes.tolist()], np.uint32)
            rows = np.append(np.argsort(codes), -1)
            lookup.codes = np.sort(codes)
            lookup.effects, lookup.variances = lookup.effects[rows], lookup.variances[rows]


@dataclass
class CostModel:
    """How each arm's cost varies with the context, and the sample that a budget is priced on.

    The level of an arm's costs is followed live, so that a provider's new price needs no training.
    This gives a factor on it: the predicted cost over `usual`, that of the arm's latest plays.
    `scores`, their `errors` and `relative_costs` are predictions, a row for each of some recent
    contexts. They have half precision, so that no context can be worked out from them.
    """

    predictor: Predictor
    usual: Floats
    scores: Floats
    errors: Floats
    relative_costs: Floats

    @classmethod
    def fit(cls, costs: Sample, weights: Floats, traits: Floats, scores: Predictor) -> "CostModel":
        """The sample's `scores` are costs."""
        by_arm, scaled = rows_by_arm(costs.arms), np.ones(len(costs))
        for rows in by_arm.values():
            if mean := costs.scores[rows].mean():
                scaled[rows] = costs.scores[rows] / mean
        predictor = fit(replace(costs, scores=scaled), weights, traits, seed=len(costs)).predictor
        most = min(_MOST_PRICED_CONTEXTS, _MOST_PRICED_CELLS // len(by_arm))
        recent = costs.contexts.take(slice(-most, None))
        means, errors = scores.means(recent), np.sqrt(scores.variances(recent))
        usual = np.ones(len(by_arm))
        model = cls(predictor, usual, means.astype(np.float16), errors.astype(np.float16), usual)
        for column, rows in enumerate(by_arm.values()):
            latest = predictor.means(costs.contexts.take(rows[-_LATEST_PLAYS:]))
            usual[column] = model._factors(latest)[:, column].mean()
        model.relative_costs = model._factors(predictor.means(recent)).astype(np.float16)
        return model

    def relative(self, context: Features, key: bytes, arms: int) -> Floats:
        """The factor for each of that many arms."""
        factors = np.ones(arms)
        factors[self.predictor.arms] = self._factors(self.predictor.one(context, key)[0])
        return factors

    def all_relative(self, contexts: Columns, arms: int) -> Floats:
        """What `relative` gives, a row for each context."""
        factors = np.ones((contexts.rows, arms))
        factors[:, self.predictor.arms] = self._factors(self.predictor.means(contexts))
        return factors

    def dump(self) -> dict[str, Any]:
        return dict(_pack(self))

    @classmethod
    def load(cls, document: dict[str, Any]) -> "CostModel":
        return cls(**_unpack(document) | {"predictor": Predictor.load(document["predictor"])})

    def _factors(self, means: Floats) -> Floats:
        costs = self.predictor.centre + self.predictor.scale * means
        return np.asarray(np.maximum(costs, _LEAST_RELATIVE_COST) / self.usual)


def _pack(value: Any) -> Any:
    """Dataclasses, lists and arrays of numbers as plain data."""
    if isinstance(value, np.ndarray):
        text = base64.b64encode(value.tobytes()).decode()
        return {"dtype": value.dtype.str, "shape": list(value.shape), "base64": text}
    if is_dataclass(value):
        return {part.name: _pack(getattr(value, part.name)) for part in fields(value)}
    return [_pack(item) for item in value] if isinstance(value, list) else value


def _unpack(data: Any) -> Any:
    """The reverse of `_pack`, with a dictionary in place of each dataclass."""
    if isinstance(data, list):
        return [_unpack(item) for item in data]
    if not isinstance(data, dict):
        return data
    if "base64" not in data:
        return {name: _unpack(item) for name, item in data.items()}
    return np.frombuffer(base64.b64decode(data["base64"]), data["dtype"]).reshape(data["shape"])


@dataclass(slots=True)
class FittedModel:
    """`residuals` are leave-one-out: each row's score less what the other rows predict."""

    predictor: Predictor
    residuals: Floats


def fit(sample: Sample, weights: Floats, traits: Floats, seed: int) -> FittedModel:
    """`traits` has a row for each arm of the experiment, and no columns without arm features."""
    random = np.random.default_rng(seed)
    played, arms = np.unique(sample.arms, return_inverse=True)
    by_arm, traits = rows_by_arm(arms), traits[played]
    scores, centre, scale = _standardised(sample.scores, weights)
    encoder = Encoder.fit(sample.contexts, _LEAST_ROWS_A_FEATURE)
    vectors = encoder.many(sample.contexts)

    basis = Basis.constant(vectors.shape[1])
    relevances: Floats = np.zeros(0)
    if vectors.size:
        means = np.bincount(arms, weights * scores) / np.bincount(arms, weights)
        surprises = (weights * (scores - means[arms])).astype(np.float32)
        relevances = relevance(vectors, len(encoder.numbers), surprises, by_arm, traits)
        basis = Basis.fit(vectors, relevances, math.isqrt(_MOST_GRAM_CELLS // len(played)), random)
    rows = _Rows(basis, basis.whitening(), vectors, scores, weights, by_arm)
    regression = regress(rows.moments(), traits)
    if regression.coefficients.shape[1] == 1:
        rows.basis, rows.whitening = Basis.constant(vectors.shape[1]), np.ones((1, 1), np.float32)

    residuals = rows.left_out_residuals(regression)
    lookups, residuals = fit_lookups(sample.contexts, arms, len(played), residuals, weights)
    forest = grow_trees(vectors, relevances, residuals, weights, by_arm)
    errors = _errors(regression, _noise_by_arm(arms, residuals, weights, regression.noise), random)
    coefficients = rows.whitening @ np.hstack([regression.coefficients.T, errors]).astype(
        np.float32
    )
    if not np.isfinite(coefficients).all():
        raise FloatingPointError("the fitted coefficients are not all finite")
    predictor = Predictor(
        played, centre, scale, regression.noise, encoder, rows.basis, coefficients, forest, lookups
    )
    return FittedModel(predictor, residuals * scale)


def _standardised(scores: Floats, weights: Floats) -> tuple[Floats, float, float]:
    """Winsorises the scores, so that one huge order cannot steer the model, and scales them."""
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

    def left_out_residuals(self, regression: Regression) -> Floats:
        residuals = self.scores.copy()
        for arm, rows, values in self._pieces():
            spread = values @ regression.roots[arm].astype(np.float32)
            residuals[rows] -= values @ regression.coefficients[arm]
            residuals[rows] /= np.maximum(1 - self.weights[rows] * np.vecdot(spread, spread), 0.05)
        return residuals

    def _pieces(self) -> Iterator[tuple[int, Ints, Floats]]:
        for arm, all_rows in self.by_arm.items():
            for start in range(0, len(all_rows), _ROWS_AT_A_TIME):
                rows = all_rows[start : start + _ROWS_AT_A_TIME]
                yield arm, rows, self.basis(self.vectors[rows]) @ self.whitening


def _noise_by_arm(arms: Ints, residuals: Floats, weights: Floats, pooled: float) -> Floats:
    """Each arm's residual variance, but at least the pooled one, as few rows can understate it."""
    squares = np.square(residuals)
    overall = (weights @ squares + 1) / (weights.sum() + 1)
    own = (np.bincount(arms, weights * squares) + 10 * overall) / (np.bincount(arms, weights) + 10)
    return np.asarray(pooled * np.maximum(own / overall, 1))


def _errors(regression: Regression, noise: Floats, random: np.random.Generator) -> Floats:
    arms, size = regression.coefficients.shape
    draws = min(size, _MOST_DRAWS, max(_FEWEST_DRAWS, _MOST_COEFFICIENTS // (arms * size)))
    signs = random.choice([-1.0, 1.0], (size, draws)) / math.sqrt(draws)
    errors = regression.roots @ signs * np.sqrt(noise)[:, None, None]
    return np.asarray(errors.transpose(1, 0, 2).reshape(size, -1))
