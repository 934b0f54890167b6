"""How often intervals hold the truth at every look: an arm's mean, and two arms' difference."""

from collections.abc import Callable
from dataclasses import replace
from zlib import crc32

import numpy as np
from numpy.random import Generator

from benchmarks.verdicts.races import Race
from benchmarks.verdicts.running import looks
from benchmarks.verdicts.traffic import AMOUNTS, Traffic
from service.core.analysis.comparison import compare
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


DIFFERENCES = {"rare clicks": (0.005, False), "heavy-tailed revenue": (0.05, True)}


def difference_covered(name: str, policy: str, seed: int, decisions: int = 20_000) -> bool:
    """Whether both intervals of one arm against another held, while the base rate moved.

    The true difference is that of the true means, over the periods in which the two arms met.
    """
    random, (rate, orders) = np.random.default_rng([crc32(name.encode()), seed]), DIFFERENCES[name]
    lifts, times = [1.0, random.choice([0.7, 1.0, 1.3]), 1.1], np.arange(decisions) / decisions
    base = (1 + times) * (1 + (times * random.uniform(2, 8) % 1 > 5 / 7))
    race = Race(rate * np.array(lifts), orders, base.__getitem__)
    values = [race.values(random, 0, np.full(decisions, arm)) for arm in range(3)]
    traffic = Traffic(race.model(policy), np.array(values)[:, None])
    for assessment in looks(traffic, policy, random, decisions // 40, decisions // 40):
        found, cells = assessment.versus(0)[1], assessment.estimates.cells
        if found.estimate is None:
            continue
        firsts = cells.starts - 1
        levels = np.add.reduceat(base[: assessment.sums.round], firsts)
        levels /= np.diff(firsts, append=assessment.sums.round)
        means = np.take(race.rates, cells.arm) * levels[cells.period]
        truth = compare(replace(cells, total=cells.count * means), 1, 0).estimate
        (low, high), (least, most) = found.interval, found.relative_interval
        if not (low <= truth <= high and least <= lifts[1] - 1 <= most):
            return False
    return True
