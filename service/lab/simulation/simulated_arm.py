"""One arm of a scenario file, and the source of rewards that it describes."""

import math
from typing import Self

from pydantic import Field, model_validator
from scipy.special import expit

from service.core.errors import InvalidModel
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.experiments.schemas.fields import MAX_REWARD, Reward, Schema
from service.experiments.schemas.models import SMALLEST_EXPONENTIAL_VALUE
from service.lab.simulation.distributions import Distribution, NegativeBinomial, Normal
from service.lab.simulation.sources import Amounts, Chain, Coin, Independent, Source

Factors = tuple[float, float]
"""The least and the most by which the base rate multiplies a mean."""


class SimulatedArm(Schema):
    """The family's member with that `mean` or `theta`, or any chain on the model's states.

    Or values of that `size`, which need not follow the family. With a `rate`, only that share
    of the plays has one, and the rest give 0.
    """

    mean: Reward | None = None
    theta: float | None = None
    transitions: list[list[float]] | None = None
    size: Distribution | None = None
    rate: float | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if [self.mean, self.theta, self.transitions, self.size].count(None) != 3:
            raise ValueError("give exactly one of mean, theta, transitions and size")
        if self.rate is not None and self.size is None:
            raise ValueError("a rate needs a size; without one, give the arm's mean")
        return self

    def source(self, model: Model, factors: Factors = (1.0, 1.0)) -> Source:
        """`model` is as the user gave it, not mirrored for costs."""
        family, rewards = model.family, model.rewards
        if self.size is not None:
            return self._amounts(self.size, model, factors)
        if self.transitions is not None:
            if not rewards:
                raise InvalidModel("this family has no states to move between; give a mean")
            return Chain(self.transitions, rewards)
        if model.learns_spread:
            raise InvalidModel("this model learns the spread, so give the arm a `size` with one")
        if family is None:
            raise InvalidModel(
                "a mean or theta needs the model's transitions; give those and hide them with "
                '"learn_dynamics": true in the policy, or give each arm its own transitions'
            )
        mean = self.mean if self.mean is not None else _mean_of(model, self.theta or 0.0)
        if isinstance(family, MarkovFamily):
            theta = family.theta(mean) if self.theta is None else self.theta
            return Chain(family.member(theta), rewards)
        lowest = SMALLEST_EXPONENTIAL_VALUE if isinstance(family, Exponential) else family.lowest
        for scaled in (mean * factor for factor in factors):
            if not lowest <= scaled <= family.highest:
                moved = f", and the base rate takes this one to {scaled:g}" * (scaled != mean)
                raise InvalidModel(
                    f"this family's means run from {lowest:g} to {family.highest:g}{moved}"
                )
        return Coin(mean) if rewards else Independent(family, mean)

    def _amounts(self, size: Distribution, model: Model, factors: Factors) -> Amounts:
        family = model.family
        if model.rewards:
            raise InvalidModel("a size needs a family without states, such as amount")
        if self.rate is not None and self.rate * factors[1] > 1:
            raise InvalidModel(f"the rate reaches {self.rate * factors[1]:g}, which is above 1")
        may_be_negative = isinstance(size, Normal) or size.mean < 0
        if may_be_negative and (model.amounts or isinstance(family, Poisson | Exponential)):
            raise InvalidModel("this size can be below 0, which only the gaussian family takes")
        is_whole = isinstance(size, NegativeBinomial) or (
            size.distribution == "constant" and not size.mean % 1
        )
        if isinstance(family, Poisson) and not is_whole:
            raise InvalidModel("a Poisson size is a whole constant, or negative_binomial")
        if isinstance(family, Exponential) and (self.rate is not None or is_whole):
            raise InvalidModel("an exponential value is never 0; use the amount family")
        return Amounts(size, self.rate)


def _mean_of(model: Model, theta: float) -> float:
    """The mean of the member whose natural parameter is θ."""
    match model.family:
        case MarkovFamily() as family:
            return family.mean(theta)
        case Bernoulli():
            return float(expit(theta))
        case Gaussian(sigma=sigma):
            mean = theta * sigma**2
        case Poisson():
            mean = math.exp(min(theta, 100))
        case _:
            if theta >= 0:
                raise InvalidModel("an exponential arm's theta is -1/mean, so it must be below 0")
            mean = -1 / theta
    if abs(mean) > MAX_REWARD:
        raise InvalidModel(f"this theta gives a mean beyond {MAX_REWARD:g}")
    return mean
