"""Kinds of traffic. Each run draws its own rates, shapes and moments of change."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from service.core.families.base import Floats
from service.core.families.iid import Bernoulli, Gaussian, Poisson
from service.core.model import Model
from service.core.statistics.cells import Mask

CLICKS = Model(Bernoulli(), (0.0, 1.0))
AMOUNTS = Model(None, amounts=True)


@dataclass(frozen=True)
class Traffic:
    """`values[arm, slot, round]` is what a play would earn.

    If `rested`, the last index counts the arm's own plays. `subjects` holds each round's. In a
    `restricted` round the caller rules out the `excluded` arms. `lost[arm, round]` goes unreported.
    """

    model: Model
    values: Floats
    rested: bool = False
    subjects: list[int] | None = None
    restricted: Mask | None = None
    excluded: frozenset[int] = frozenset()
    lost: Mask | None = None


Kind = Callable[[Generator, int, int], Traffic]
"""Takes a generator and the numbers of arms and rounds. All arms are alike."""


def clicks(random: Generator, rates: Floats) -> Traffic:
    """`rates` has a row for each arm and a column for each round."""
    return Traffic(CLICKS, (random.random(rates.shape) < rates)[:, None].astype(float))


def _base_rates(shape: Callable[[Generator, Floats], Floats]) -> Kind:
    def kind(random: Generator, arms: int, rounds: int) -> Traffic:
        base = np.exp(random.uniform(np.log(0.05), np.log(0.28)))
        heights = shape(random, np.arange(rounds) / rounds)
        heights = heights if random.random() < 0.7 else 1 - heights
        return clicks(random, np.tile(base * (1 + random.uniform(1, 2.5) * heights), (arms, 1)))

    return kind


steady = _base_rates(lambda random, times: 0 * times)
stepped = _base_rates(lambda random, times: (times > random.uniform(0.1, 0.6)).astype(float))
trending = _base_rates(lambda random, times: times)
weekly = _base_rates(lambda random, times: (times * random.uniform(2, 8) % 1 > 5 / 7).astype(float))


def rare(random: Generator, arms: int, rounds: int) -> Traffic:
    return clicks(random, np.full((arms, rounds), random.uniform(0.001, 0.01)))


def jumping(random: Generator, arms: int, rounds: int) -> Traffic:
    """Normal rewards whose level jumps by several standard deviations, a few times."""
    jumps = (random.random(rounds) < 6 / rounds) * random.normal(0, 4, rounds)
    return Traffic(Model(None), random.normal(10 + jumps.cumsum(), 1, (arms, 1, rounds)))


def exclusions(random: Generator, arms: int, rounds: int) -> Traffic:
    """One arm is ruled out for a group of visitors, who convert less or more than the rest."""
    restricted = random.random(rounds) < random.uniform(0.2, 0.6)
    rates = random.uniform(0.05, 0.2) * np.where(restricted, random.choice([0.3, 2.5]), 1.0)
    traffic = clicks(random, np.tile(rates, (arms, 1)))
    return replace(traffic, restricted=restricted, excluded=frozenset([0]))


def lost_failures(random: Generator, arms: int, rounds: int) -> Traffic:
    """Some of one arm's failures are skipped."""
    traffic = clicks(random, np.full((arms, rounds), random.uniform(0.1, 0.5)))
    lost = (traffic.values[:, 0] == 0) & (random.random(rounds) < random.uniform(0.05, 0.4))
    return replace(traffic, lost=lost & (np.arange(arms) == 0)[:, None])


def _revenue(sizes: Callable[[Generator, tuple[int, ...]], Floats]) -> Kind:
    def kind(random: Generator, arms: int, rounds: int) -> Traffic:
        shape = arms, 1, rounds
        orders = random.random(shape) < random.choice([0.05, 0.1, 0.3, 1.0])
        return Traffic(AMOUNTS, orders * sizes(random, shape))

    return kind


lognormal = _revenue(lambda random, shape: random.lognormal(3.0, random.uniform(1, 1.5), shape))
pareto = _revenue(lambda random, shape: 30 * (1 + random.pareto(2.5, shape)))


def overdispersed(random: Generator, arms: int, rounds: int) -> Traffic:
    shape, mean = (arms, 1, rounds), random.uniform(1, 50)
    if random.random() < 0.3:
        return Traffic(Model(Poisson()), np.where(random.random(shape) < 0.1, 100.0, 0.0))
    size = random.uniform(0.2, 2)
    return Traffic(
        Model(Poisson()), random.negative_binomial(size, size / (size + mean), shape).astype(float)
    )


def streaks(random: Generator, arms: int, rounds: int) -> Traffic:
    """Normal rewards of the stated `sigma`, or clicks, each arm's correlated with its last."""
    memory, noise = random.uniform(0.5, 0.97), random.normal(size=(arms, 1, rounds))
    noise[..., 1:] *= np.sqrt(1 - memory**2)
    values = lfilter([1.0], [1.0, -memory], noise)
    if random.random() < 0.5:
        return Traffic(Model(Gaussian(1)), values, rested=True)
    return Traffic(CLICKS, (values > random.uniform(0, 1.3)).astype(float), rested=True)


def slots(are_given: bool) -> Kind:
    def kind(random: Generator, arms: int, rounds: int) -> Traffic:
        weights = np.array([1.0, random.uniform(0.2, 0.8)])
        model = replace(CLICKS, slots=tuple(weights) if are_given else "learn")
        draws = random.random((arms + 1, 2, rounds))
        return Traffic(model, 1.0 * (draws < random.uniform(0.1, 0.5) * weights[:, None]))

    return kind


def heavy_subjects(random: Generator, arms: int, rounds: int) -> Traffic:
    """Subjects keep their arm and differ in appetite. Visits follow Zipf's law; one is a robot."""
    population = int(random.integers(100, 2000))
    visits = 1 / np.arange(1, population + 1) ** random.uniform(0.6, 1.1)
    subjects = random.choice(population, rounds, p=visits / visits.sum())
    appetites = random.beta(1, 4, population + 1)
    start = int(random.integers(rounds // 2))
    stay = subjects[start : start + rounds // 3]
    stay[random.random(len(stay)) < random.uniform(0, 0.8)] = population
    appetites[population] = random.integers(2)
    traffic = clicks(random, np.tile(appetites[subjects], (arms, 1)))
    return replace(traffic, subjects=subjects.tolist())
