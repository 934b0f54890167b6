"""Simulated traffic: the base rate over time, and who the visitors are."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from service.core.families.base import Floats
from service.experiments.schemas.context import Features
from service.experiments.schemas.fields import Reward, Schema

Factor = Annotated[float, Field(ge=0, le=1e6)]


class Burst(Schema):
    """Adds `size`·exp(−period / `fades_in`)."""

    size: Reward
    fades_in: float = Field(gt=0)


class Shift(Schema):
    """Adds `size` from that period on."""

    period: int = Field(ge=0)
    size: Reward


class BaseRate(Schema):
    """A factor on every arm's mean: the sum of these terms, in periods that count from 0."""

    period_rounds: int = Field(default=1000, ge=1, le=10**12)
    level: Reward = 0.0
    trend: Reward = 0.0
    burst: Burst | None = None
    shifts: list[Shift] = Field(default_factory=list)
    cycle: list[Reward] = Field(default=[0.0], min_length=1)

    def by_period(self, rounds: int) -> Floats:
        periods = np.arange(-(-rounds // self.period_rounds))
        rates = self.level + self.trend * periods + np.resize(self.cycle, len(periods))
        if self.burst:
            rates += self.burst.size * np.exp(-periods / self.burst.fades_in)
        for shift in self.shifts:
            rates[shift.period :] += shift.size
        return np.asarray(rates)

    def mean(self, rounds: int) -> float:
        rates = self.by_period(rounds)
        unplayed = -rounds % self.period_rounds
        return float((rates.sum() * self.period_rounds - rates[-1] * unplayed) / rounds)


class HeavySubject(Schema):
    """One subject, such as a crawler, with this share of the visits and `factor` times the mean."""

    share: float = Field(gt=0, lt=1)
    factor: Factor = 0.0


class Group(Schema):
    """A share of the subjects, whose requests all carry this `context` and `exclude`.

    `factor` multiplies every arm's mean for them, or is a list with a factor for each arm.
    """

    share: float = Field(gt=0, le=1)
    factor: Factor | list[Factor] = 1.0
    exclude: list[Annotated[int, Field(ge=0)]] = Field(default_factory=list)
    context: Features = Field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Visitor:
    """`factor` is the subject's own, on every arm's mean. `group` indexes `Subjects.everyone`."""

    subject: str | None = None
    factor: float = 1.0
    group: int = 0


class Subjects(Schema):
    """A share `returning` of the visits is by someone who came before.

    Each subject has its own factor on the means, with mean 1 and standard deviation `variation`.
    """

    returning: float = Field(default=0.0, ge=0, lt=1)
    variation: float = Field(default=0.0, ge=0, le=10)
    heavy: HeavySubject | None = None
    groups: list[Group] = Field(default_factory=list, max_length=1000)

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if round(sum(group.share for group in self.groups), 9) > 1:
            raise ValueError("the shares of the groups add up to more than 1")
        return self

    @property
    def differ(self) -> bool:
        return bool(self.variation or self.groups or (self.heavy and self.heavy.factor != 1))

    def everyone(self) -> list[Group]:
        """The groups, and then one for the remaining subjects."""
        rest = round(1 - sum(group.share for group in self.groups), 9)
        return self.groups + ([Group(share=rest)] if rest else [])

    def visitors(self, generator: np.random.Generator) -> Iterator[Visitor]:
        known: list[Visitor] = []
        variance = self.variation**2
        ends = np.cumsum([group.share for group in self.everyone()])[:-1]
        for number in count(1):
            if self.heavy and generator.random() < self.heavy.share:
                yield Visitor("heavy", self.heavy.factor, len(ends))
            elif known and generator.random() < self.returning:
                yield known[generator.integers(len(known))]
            else:
                factor = generator.gamma(1 / variance, variance) if variance else 1.0
                group = int(ends.searchsorted(generator.random())) if len(ends) else 0
                known.append(Visitor(f"visitor-{number}", factor, group))
                yield known[-1]
