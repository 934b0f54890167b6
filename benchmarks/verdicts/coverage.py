"""How often an arm's interval holds its true mean at every look, where the spread is learned."""

from collections.abc import Callable
from zlib import crc32

import numpy as np
from numpy.random import Generator

from benchmarks.verdicts.running import looks
from benchmarks.verdicts.traffic import AMOUNTS, Traffic
from service.core.families.base import Floats
from service.core.families.iid import Poisson
from service.core.model import Model

DECISIONS = 2000
LOOKS = 20
_SHAPE = 2, 1, DECISIONS


def _orders(random: Generator, rate: float) -> Floats:
    return np.where(random.random(_SHAPE) < rate, 1 / rate, 0.0)


# Every mean is 1.
SHAPES: dict[str, tuple[Model, Callable[[Generator], Floats]]] = {
    "`gaussian` without `sigma`": (Model(None), lambda random: random.normal(1, 3, _SHAPE)),
    "`amount`, lognormal, σ = 1.2": (AMOUNTS, lambda random: random.lognormal(-0.72, 1.2, _SHAPE)),
    "The same, 10% order": (
        AMOUNTS,
        lambda random: _orders(random, 0.1) * random.lognormal(-0.72, 1.2, _SHAPE),
    ),
    "`amount`, Pareto 2.5, 10% order": (
        AMOUNTS,
        lambda random: _orders(random, 0.1) * 0.6 * (1 + random.pareto(2.5, _SHAPE)),
    ),
    "`poisson`, variance 5 times the mean": (
        Model(Poisson()),
        lambda random: random.negative_binomial(0.25, 0.2, _SHAPE).astype(float),
    ),
}


def covered(name: str, seed: int) -> tuple[float, float]:
    """The share of two evenly split arms never missed, and their last width in standard errors."""
    random, (model, draw) = np.random.default_rng([crc32(name.encode()), seed]), SHAPES[name]
    values, every, holds, width = draw(random), DECISIONS // LOOKS, np.ones(2, dtype=bool), np.inf
    for assessment in looks(Traffic(model, values), "fixed", random, every, every):
        found = [ends or (-np.inf, np.inf) for ends in assessment.estimates.adjusted_intervals()]
        holds &= [low <= 1 <= high for low, high in found]
        width = float(np.diff(found).mean())
    return float(holds.mean()), width / float(values.std() / np.sqrt(DECISIONS / 2))
