"""What moves every arm's mean at once: the base rate over time, and who the visitor is."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from pydantic import Field

from service.core.families.base import Floats
from service.experiments.schemas.fields import Reward, Schema

Visitor = tuple[str | None, float]
"""A subject, and the factor by which it multiplies every arm's mean."""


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
    factor: float = Field(default=0.0, ge=0, le=1e6)


class Subjects(Schema):
    """A share `returning` of the visits is by someone who came before.

    Each subject has its own factor on the means, with mean 1 and standard deviation `variation`.
    """

    returning: float = Field(default=0.0, ge=0, lt=1)
    variation: float = Field(default=0.0, ge=0, le=10)
    heavy: HeavySubject | None = None

    @property
    def differ(self) -> bool:
        return self.variation > 0 or (self.heavy is not None and self.heavy.factor != 1)

    def visitors(self, generator: np.random.Generator) -> Iterator[Visitor]:
        known: list[Visitor] = []
        variance = self.variation**2
        for number in count(1):
            if self.heavy and generator.random() < self.heavy.share:
                yield "heavy", self.heavy.factor
            elif known and generator.random() < self.returning:
                yield known[generator.integers(len(known))]
            else:
                factor = generator.gamma(1 / variance, variance) if variance else 1.0
                known.append((f"visitor-{number}", factor))
                yield known[-1]
