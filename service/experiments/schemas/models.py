"""The `model` object of an experiment or a scenario. A new family is registered here."""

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
)

SMALLEST_EXPONENTIAL_VALUE = 1e-12


class State(Schema):
    name: Name
    reward: Reward


_Row = Annotated[list[Annotated[float, Field(ge=0)]], Field(max_length=MAX_STATES)]


class MarkovModel(Schema):
    """Arms are Markov chains on these states."""

    family: Literal["markov"]
    states: list[State] = Field(min_length=2, max_length=MAX_STATES)
    transitions: list[_Row] | None = Field(
        default=None,
        max_length=MAX_STATES,
        description="A typical arm's rows, in the order of `states`. Left out, they are learned.",
    )

    @field_validator("states")
    @classmethod
    def _states_differ(cls, states: list[State]) -> list[State]:
        if (name := first_repeat([state.name for state in states])) is not None:
            raise ValueError(f"the state {name!r} is listed twice")
        if len({state.reward for state in states}) == 1:
            raise ValueError("rewards are constant, so no arm can be better; give two that differ")
        return states

    def build(self) -> Model:
        rewards = tuple(state.reward for state in self.states)
        if self.transitions is None:
            return Model(None, rewards)
        return Model(_markov_family(tuple(map(tuple, self.transitions)), rewards), rewards)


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


class BernoulliModel(Schema):
    """Independent rewards of 0 or 1."""

    family: Literal["bernoulli"]

    def build(self) -> Model:
        return Model(Bernoulli(), (0.0, 1.0))

    def state_of(self, value: float) -> int:
        if value not in (0, 1):
            raise InvalidModel("a Bernoulli value is 0, 1, false or true")
        return int(value)


class GaussianModel(Schema):
    """Independent normal rewards with a known standard deviation."""

    family: Literal["gaussian"]
    sigma: float = Field(ge=1 / MAX_REWARD, le=MAX_REWARD)

    def build(self) -> Model:
        return Model(Gaussian(self.sigma))

    def state_of(self, value: float) -> int:
        return NO_STATE


class PoissonModel(Schema):
    """Independent counts."""

    family: Literal["poisson"]

    def build(self) -> Model:
        return Model(Poisson())

    def state_of(self, value: float) -> int:
        if value < 0 or value % 1:
            raise InvalidModel("a Poisson value is a whole number from 0")
        return NO_STATE


class ExponentialModel(Schema):
    """Independent positive amounts."""

    family: Literal["exponential"]

    def build(self) -> Model:
        return Model(Exponential())

    def state_of(self, value: float) -> int:
        if value < SMALLEST_EXPONENTIAL_VALUE:
            raise InvalidModel(
                "an exponential value is at least 1e-12; 0 would end an arm for good"
            )
        return NO_STATE


ModelSpec = Annotated[
    MarkovModel | BernoulliModel | GaussianModel | PoissonModel | ExponentialModel,
    Field(discriminator="family"),
]
