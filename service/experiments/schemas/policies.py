"""The `policy` object of an experiment or a scenario. A new policy is registered here."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from service.core.bandit import Policy
from service.core.policies.klucb import KLUCB
from service.core.policies.restless.policy import Restless
from service.core.policies.round_robin import DEFAULT_LOGLOG_WEIGHT, RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson
from service.experiments.schemas.fields import Schema

_LoglogWeight = Annotated[float, Field(ge=0, le=1000, description="The c of ln t + c·ln ln t.")]
_Seed = Annotated[int, Field(ge=0, lt=2**64)]


class RoundRobinSpec(Schema):
    """Algorithm 1 of Moulos (2020)."""

    needs_transitions: ClassVar[bool] = True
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


class KLUCBSpec(Schema):
    """The arms with the highest upper bounds."""

    needs_transitions: ClassVar[bool] = True
    name: Literal["klucb"]
    loglog_weight: _LoglogWeight = DEFAULT_LOGLOG_WEIGHT

    def build(self, arms: int, seed: int) -> Policy:
        return KLUCB(self.loglog_weight)


class ThompsonSpec(Schema):
    """Thompson sampling that allows for streaks."""

    needs_transitions: ClassVar[bool] = False
    name: Literal["thompson"]
    seed: _Seed | None = None

    def build(self, arms: int, seed: int) -> Policy:
        return Thompson(seed if self.seed is None else self.seed)


class RestlessSpec(Schema):
    """For arms that move whether they are played or not."""

    needs_transitions: ClassVar[bool] = False
    name: Literal["restless"]
    seed: _Seed | None = None

    def build(self, arms: int, seed: int) -> Policy:
        return Restless(seed if self.seed is None else self.seed)


PolicySpec = Annotated[
    RoundRobinSpec | KLUCBSpec | ThompsonSpec | RestlessSpec, Field(discriminator="name")
]
