"""The `policy` object of an experiment or a scenario. A subclass of `Spec` registers a policy."""

from abc import abstractmethod
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from service.core.bandit import Policy
from service.core.policies.contextual.policy import Contextual
from service.core.policies.klucb import KLUCB
from service.core.policies.load_aware.policy import LoadAware
from service.core.policies.restless.policy import Restless
from service.core.policies.round_robin import DEFAULT_LOGLOG_WEIGHT, RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson
from service.experiments.schemas.fields import MAX_REWARD, Schema

_LoglogWeight = Annotated[float, Field(ge=0, le=1000, description="The c of ln t + c·ln ln t.")]
_Seed = Annotated[int, Field(ge=0, lt=2**64)]


class Spec(Schema):
    needs_transitions: ClassVar[bool] = False
    """Whether it needs the model's family whole: its transitions, or its spread."""

    name: str

    @abstractmethod
    def build(self, arms: int, seed: int) -> Policy:
        """The policy, for that many active arms. `seed` is the experiment's own."""


class RoundRobinSpec(Spec):
    """Algorithm 1 of Moulos (2020)."""

    needs_transitions = True
    name: Literal["round_robin_klucb"]
    delta: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="The share of rounds that an arm needs to lead: below 1/K, 1/(10K) by default.",
    )
    loglog_weight: _LoglogWeight = DEFAULT_LOGLOG_WEIGHT

    def build(self, arms: int, seed: int) -> Policy:
        policy = RoundRobinKLUCB(self.delta, self.loglog_weight, delta_arms=arms)
        policy.delta(arms)  # Refuses a delta of 1/K or more now, not in mid-run.
        return policy


class KLUCBSpec(Spec):
    """The arms with the highest upper bounds."""

    needs_transitions = True
    name: Literal["klucb"]
    loglog_weight: _LoglogWeight = DEFAULT_LOGLOG_WEIGHT

    def build(self, arms: int, seed: int) -> Policy:
        return KLUCB(self.loglog_weight)


class ThompsonSpec(Spec):
    """Thompson sampling that allows for streaks, moving base rates and heavy tails."""

    name: Literal["thompson"]
    seed: _Seed | None = None

    def build(self, arms: int, seed: int, propensities: bool = False) -> Policy:
        return Thompson(seed if self.seed is None else self.seed, propensities)


class RestlessSpec(Spec):
    """For arms that move whether they are played or not."""

    name: Literal["restless"]
    seed: _Seed | None = None

    def build(self, arms: int, seed: int) -> Policy:
        return Restless(seed if self.seed is None else self.seed)


class LoadAwareSpec(Spec):
    """For arms that slow down with their pending plays."""

    name: Literal["load_aware"]
    failure_cost: float | None = Field(
        default=None, gt=0, le=MAX_REWARD, description="A value this high or higher is a failure."
    )

    def build(self, arms: int, seed: int) -> Policy:
        return LoadAware(self.failure_cost)


class ContextualSpec(Spec):
    """Learns which arm suits which `context`."""

    name: Literal["contextual"]
    seed: _Seed | None = None

    def build(self, arms: int, seed: int) -> Policy:
        return Contextual(seed if self.seed is None else self.seed)


if TYPE_CHECKING:
    PolicySpec = Spec
else:
    PolicySpec = Annotated[reduce(or_, Spec.__subclasses__()), Field(discriminator="name")]
