"""The sizes of simulated rewards, such as the values of orders."""

import math
from typing import Annotated, Literal

from numpy.random import Generator
from pydantic import Field

from service.experiments.schemas.fields import MAX_REWARD, Reward, Schema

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
