"""Where an arm's rewards come from: a simulated process or a recording."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, repeat
from typing import Annotated, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pydantic import Field

from service.core.errors import InvalidModel
from service.core.families.base import Family, Floats
from service.core.families.chains import reachable, stationary_law
from service.core.families.iid import Exponential, Gaussian, Poisson
from service.core.families.markov import stochastic_matrix
from service.core.observation import NO_STATE
from service.experiments.schemas.fields import MAX_REWARD, Reward, Schema
from service.experiments.schemas.models import SMALLEST_EXPONENTIAL_VALUE

_Positive = Annotated[float, Field(gt=0, le=MAX_REWARD)]


class Constant(Schema):
    distribution: Literal["constant"]
    mean: Reward

    def draw(self, generator: Generator, mean: float) -> float:
        return mean


class Normal(Schema):
    distribution: Literal["normal"]
    mean: Reward
    sigma: _Positive

    def draw(self, generator: Generator, mean: float) -> float:
        return generator.normal(mean, self.sigma)


class Lognormal(Schema):
    """`sigma` is the standard deviation of the logarithm."""

    distribution: Literal["lognormal"]
    mean: _Positive
    sigma: float = Field(gt=0, le=10)

    def draw(self, generator: Generator, mean: float) -> float:
        return mean * math.exp(generator.normal(-(self.sigma**2) / 2, self.sigma))


class Pareto(Schema):
    """The lower the `shape`, the heavier the tail. Up to 2 the variance is infinite."""

    distribution: Literal["pareto"]
    mean: _Positive
    shape: float = Field(gt=1, le=1000)

    def draw(self, generator: Generator, mean: float) -> float:
        least = mean * (self.shape - 1) / self.shape
        return least * (1 + generator.pareto(self.shape))


class NegativeBinomial(Schema):
    """Counts whose variance is `dispersion` times their mean. A Poisson count has 1."""

    distribution: Literal["negative_binomial"]
    mean: _Positive
    dispersion: float = Field(gt=1, le=1e6)

    def draw(self, generator: Generator, mean: float) -> float:
        excess = self.dispersion - 1
        return float(generator.poisson(generator.gamma(mean / excess, excess)))


Distribution = Annotated[
    Constant | Normal | Lognormal | Pareto | NegativeBinomial, Field(discriminator="distribution")
]


Step = tuple[int, float]
"""A state, and the value that it showed."""

_CHUNK = 256


class Source(Protocol):
    """One arm of a simulated world."""

    @property
    def mean(self) -> float:
        """The long-run mean reward, by which regret is measured."""

    def steps(self, generator: np.random.Generator) -> Iterator[Step]:
        """The arm's endless sequence in one run."""


@runtime_checkable
class Scalable(Source, Protocol):
    """An arm with independent values, whose mean can differ from play to play."""

    def draw(self, generator: np.random.Generator, factor: float) -> Step:
        """One play, with `factor` times the arm's mean."""


@dataclass(frozen=True)
class Coin:
    """Independent rewards of 0 or 1."""

    mean: float

    def steps(self, generator: np.random.Generator) -> Iterator[Step]:
        return Chain([[1 - self.mean, self.mean]] * 2, (0.0, 1.0)).steps(generator)

    def draw(self, generator: np.random.Generator, factor: float) -> Step:
        return (1, 1.0) if generator.random() < factor * self.mean else (0, 0.0)


@dataclass(frozen=True)
class Amounts:
    """Values of that size: in every play, or in a share `rate` of the plays, with 0 in the rest.

    A factor changes the rate if there is one, and otherwise the size.
    """

    size: Distribution
    rate: float | None = None

    @property
    def mean(self) -> float:
        return self.size.mean * (1.0 if self.rate is None else self.rate)

    def steps(self, generator: np.random.Generator) -> Iterator[Step]:
        return (self.draw(generator, 1.0) for _ in count())

    def draw(self, generator: np.random.Generator, factor: float) -> Step:
        if self.rate is None:
            value = self.size.draw(generator, factor * self.size.mean)
        elif generator.random() < factor * self.rate:
            value = self.size.draw(generator, self.size.mean)
        else:
            value = 0.0
        return NO_STATE, min(value, MAX_REWARD)


class Chain:
    """A Markov chain that starts from its stationary law."""

    def __init__(self, transitions: ArrayLike, rewards: Sequence[float]) -> None:
        matrix = stochastic_matrix(transitions, len(rewards))
        law = _stationary_law(matrix)
        self.mean = float(law @ rewards)
        self._steps = list(enumerate(rewards))
        self._start: list[float] = law.cumsum()[:-1].tolist()
        self._rows: list[list[float]] = matrix.cumsum(axis=1)[:, :-1].tolist()

    def steps(self, generator: np.random.Generator) -> Iterator[Step]:
        rows, steps, row = self._rows, self._steps, self._start
        while True:
            for uniform in generator.random(_CHUNK).tolist():
                state = bisect_right(row, uniform)
                row = rows[state]
                yield steps[state]


def _stationary_law(matrix: Floats) -> Floats:
    """Also for a chain with states that it leaves for good, such as an arm that is always down."""
    lasting = reachable(matrix > 0).all(axis=0)
    if not lasting.any():
        raise InvalidModel("transitions have two sets of states that never meet, so no one mean")
    law = np.zeros(len(matrix))
    law[lasting] = stationary_law(matrix[np.ix_(lasting, lasting)])
    return law


@dataclass(frozen=True)
class Independent:
    """Independent values from a family that has no states."""

    family: Family
    mean: float

    def steps(self, generator: np.random.Generator) -> Iterator[Step]:
        chunks = (self._values(generator, self.mean, _CHUNK) for _ in count())
        return zip(repeat(NO_STATE), chain.from_iterable(chunks))

    def draw(self, generator: np.random.Generator, factor: float) -> Step:
        return NO_STATE, self._values(generator, factor * self.mean, 1)[0]

    def _values(self, generator: np.random.Generator, mean: float, size: int) -> list[float]:
        match self.family:
            case Gaussian(sigma=sigma):
                values = generator.normal(mean, sigma, size)
            case Poisson():
                values = generator.poisson(mean, size).astype(float)
            case Exponential():
                values = np.maximum(generator.exponential(mean, size), SMALLEST_EXPONENTIAL_VALUE)
            case _:
                raise InvalidModel(f"cannot simulate the family {type(self.family).__name__}")
        return list(values.tolist())


class Recording:
    """Recorded plays, as indices into `values`, played from a random start and wrapping around.

    `states` gives each value's state in the model. By default that is its index.
    """

    def __init__(
        self, plays: ArrayLike, values: Sequence[float], states: Sequence[int] | None = None
    ) -> None:
        used, indices = np.unique(plays, return_inverse=True)
        self._plays = indices.astype(np.min_scalar_type(len(used)))
        self._steps = [
            (states[index] if states else index, values[index]) for index in used.tolist()
        ]
        self.mean = float(np.array([value for _, value in self._steps])[self._plays].mean())

    def steps(self, generator: np.random.Generator) -> Iterator[Step]:
        plays = self._plays.data
        start = int(generator.integers(len(plays)))
        endless = chain(plays[start:], chain.from_iterable(repeat(plays)))
        return map(self._steps.__getitem__, endless)
