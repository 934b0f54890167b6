"""The `model` object of an experiment or a scenario. A new family is registered here."""

import math
from abc import abstractmethod
from collections.abc import Hashable
from functools import lru_cache
from typing import Annotated, Literal
from weakref import WeakValueDictionary

from pydantic import Field, field_validator

from service.core.errors import InvalidModel
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.core.observation import NO_STATE
from service.experiments.schemas.fields import (
    MAX_REWARD,
    MAX_STATES,
    Name,
    Reward,
    Schema,
    first_repeat,
    is_unset,
)

SMALLEST_EXPONENTIAL_VALUE = 1e-12

Goal = Literal["maximize", "minimize"]


class State(Schema):
    name: Name
    reward: Reward
    up_to: Reward | None = Field(
        default=None,
        exclude_if=is_unset,
        description="A `value` falls in the state with the lowest `up_to` at or above it.",
    )


_Row = Annotated[list[Annotated[float, Field(ge=0)]], Field(max_length=MAX_STATES)]
Transitions = Annotated[list[_Row], Field(max_length=MAX_STATES)]


class MarkovModel(Schema):
    """Arms are Markov chains on these states."""

    family: Literal["markov"]
    states: list[State] = Field(min_length=2, max_length=MAX_STATES)
    transitions: Transitions | None = Field(
        default=None,
        description="A typical arm's rows, in the order of `states`. Left out, they are learned.",
    )

    @field_validator("states")
    @classmethod
    def _states_differ(cls, states: list[State]) -> list[State]:
        if (name := first_repeat([state.name for state in states])) is not None:
            raise ValueError(f"the state {name!r} is listed twice")
        if len({state.reward for state in states}) == 1:
            raise ValueError("rewards are constant, so no arm can be better; give two that differ")
        limits = [state.up_to for state in states if state.up_to is not None]
        if limits and len(limits) != len(states) - 1:
            raise ValueError("exactly one state must have no `up_to`, to take the highest values")
        if len(set(limits)) < len(limits):
            raise ValueError("two states have the same `up_to`, so one could never be reached")
        return states

    @property
    def unknown(self) -> bool:
        return self.transitions is None

    def build(self, goal: Goal = "maximize") -> Model:
        sign = -1.0 if goal == "minimize" else 1.0
        rewards = tuple(sign * state.reward + 0.0 for state in self.states)
        if self.transitions is None:
            return Model(None, rewards, sign)
        return Model(_markov_family(tuple(map(tuple, self.transitions)), rewards), rewards, sign)


_FAMILIES_IN_USE: WeakValueDictionary[Hashable, MarkovFamily] = WeakValueDictionary()


@lru_cache(maxsize=8)
def _markov_family(
    transitions: tuple[tuple[float, ...], ...], rewards: tuple[float, ...]
) -> MarkovFamily:
    """Tabulating is slow, so a family is shared while it is in use, and kept a little longer."""
    family = _FAMILIES_IN_USE.get((transitions, rewards))
    if family is None:
        family = _FAMILIES_IN_USE[transitions, rewards] = MarkovFamily(transitions, rewards)
    return family


class _ValueModel(Schema):
    """A model whose rewards are sent as values."""

    @property
    def unknown(self) -> bool:
        """Whether part of the family is left to be learned."""
        return False

    def build(self, goal: Goal = "maximize") -> Model:
        return self._maximizing().minimizing() if goal == "minimize" else self._maximizing()

    def state_of(self, value: float) -> int:
        """Raises InvalidModel for a value that the family cannot give."""
        return NO_STATE

    @abstractmethod
    def _maximizing(self) -> Model: ...


class BernoulliModel(_ValueModel):
    """Independent rewards of 0 or 1."""

    family: Literal["bernoulli"]

    def _maximizing(self) -> Model:
        return Model(Bernoulli(), (0.0, 1.0))

    def state_of(self, value: float) -> int:
        if value not in (0, 1):
            raise InvalidModel("a Bernoulli value is 0, 1, false or true")
        return int(value)


class GaussianModel(_ValueModel):
    """Independent normal rewards. Without `sigma`, each arm's spread is learned."""

    family: Literal["gaussian"]
    sigma: float | None = Field(default=None, ge=1 / MAX_REWARD, le=MAX_REWARD)

    @property
    def unknown(self) -> bool:
        return self.sigma is None

    def _maximizing(self) -> Model:
        return Model(None if self.sigma is None else Gaussian(self.sigma))


class AmountModel(_ValueModel):
    """Numbers from 0 of unknown spread, perhaps mostly 0 and heavy-tailed, such as revenue."""

    family: Literal["amount"]
    cap: float | None = Field(
        default=None, gt=0, le=MAX_REWARD, description="Larger values are learned as this one."
    )

    @property
    def unknown(self) -> bool:
        return True

    def _maximizing(self) -> Model:
        return Model(None, amounts=True, cap=self.cap or math.inf)

    def state_of(self, value: float) -> int:
        if value < 0:
            raise InvalidModel("an amount is a number from 0; use gaussian for values of any sign")
        return NO_STATE


class PoissonModel(_ValueModel):
    """Independent counts."""

    family: Literal["poisson"]

    def _maximizing(self) -> Model:
        return Model(Poisson())

    def state_of(self, value: float) -> int:
        if value < 0 or value % 1:
            raise InvalidModel("a Poisson value is a whole number from 0")
        return NO_STATE


class ExponentialModel(_ValueModel):
    """Independent positive amounts."""

    family: Literal["exponential"]

    def _maximizing(self) -> Model:
        return Model(Exponential())

    def state_of(self, value: float) -> int:
        if value < SMALLEST_EXPONENTIAL_VALUE:
            raise InvalidModel(
                "an exponential value is at least 1e-12; 0 would end an arm for good"
            )
        return NO_STATE


ModelSpec = Annotated[
    MarkovModel | BernoulliModel | GaussianModel | PoissonModel | ExponentialModel | AmountModel,
    Field(discriminator="family"),
]
