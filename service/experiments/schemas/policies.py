"""The `policy` object of an experiment or a scenario. A subclass of `Spec` registers a policy."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, NamedTuple, Self, get_args

from pydantic import Field

from service.core.policies.base import Abilities, Policy, default_delta
from service.core.policies.contextual.policy import Contextual
from service.core.policies.klucb import KLUCB
from service.core.policies.load_aware.policy import LoadAware
from service.core.policies.restless.policy import Restless
from service.core.policies.round_robin import DEFAULT_LOGLOG_WEIGHT, RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson
from service.core.policies.top_two import TopTwo
from service.core.policies.weighted import Fixed
from service.experiments.refusals import Fault
from service.experiments.schemas.fields import MAX_ARMS, MAX_REWARD, Schema

Names = Sequence[str]
_LoglogWeight = Annotated[float, Field(ge=0, le=1000, description="The c of ln t + c·ln ln t.")]
_Seed = Annotated[int, Field(ge=0, lt=2**64)]

_WHAT_IS_UNKNOWN = {
    "markov": "model.transitions; give them, or use",
    "gaussian": "model.sigma; give it, or use",
    "amount": "a model of known spread, which model.family amount is not; use",
}


@dataclass(frozen=True)
class Facts:
    """What decides whether a policy suits an experiment.

    `unknown` says that the model's transitions or spread are learned, and `priced` that a metric
    has a price or a budget. The other flags say that the field of that name is set.
    """

    family: str
    unknown: bool = False
    goal: str = "maximize"
    unit: str = "decision"
    slots: bool = False
    propensities: bool = False
    arm_features: bool = False
    priced: bool = False
    cap: float | None = None


class Rule(NamedTuple):
    """A policy can run only if that field of `Facts` has one of the `allowed` values."""

    fact: str
    allowed: Sequence[object]
    message: str


class Spec(Schema):
    abilities: ClassVar[Abilities] = Abilities()

    name: str

    @abstractmethod
    def build(self, arms: int, seed: int) -> Policy:
        """The policy, for that many active arms. `seed` is the experiment's own."""

    def create(
        self, names: Names, seed: int, *, active: int | None = None, propensities: bool = False
    ) -> Policy:
        """The policy for an experiment with those arms, of which `active` are not retired."""
        return self.build(active or len(names), seed)

    def seed_or(self, default: int) -> int:
        seed: int | None = getattr(self, "seed", None)
        return default if seed is None else seed

    def with_defaults(self, active: int) -> Self:
        """With the settings filled in that follow from the number of active arms."""
        return self

    @classmethod
    def policy_name(cls) -> str:
        return str(get_args(cls.model_fields["name"].annotation)[0])

    @classmethod
    def fields_read(cls) -> list[str]:
        """Pointers to the fields of a definition that this policy reads, and some others do not."""
        own = [f"#/policy/{name}" for name in cls.model_fields if name != "name"]
        can = {"#/arm_features": cls.abilities.reads_context}
        can["#/propensities"] = cls.abilities.propensities
        return own + [pointer for pointer, is_read in can.items() if is_read]

    @classmethod
    def rules(cls, family: str) -> Iterator[Rule]:
        """What its abilities ask of an experiment. `family` only changes a message."""
        can, policy = cls.abilities, f"the policy {cls.policy_name()}"
        if can.needs_transitions:
            lacking = _WHAT_IS_UNKNOWN.get(family)
            yield Rule("unknown", [False], f"{policy} needs {lacking} thompson or restless")
        for fact, ability, lack in (
            ("slots", "slots", "does not allow for `slots`"),
            ("propensities", "propensities", "has no `propensities` to log"),
            ("priced", "takes_price", "cannot keep to a metric's `price` or `budget`"),
        ):
            if not getattr(can, ability):
                yield Rule(fact, [False], f"{policy} {lack}; use {able(ability)}")
        for fact, field, allowed in (
            ("family", "model.family", can.families),
            ("goal", "`goal`", can.goals),
            ("unit", "`unit`", can.units),
        ):
            if allowed is not None:
                yield Rule(fact, allowed, f"{policy} needs a {field} of {_any_of(allowed)}")

    def conflicts(self, facts: Facts, names: Names | None, active: int) -> Iterator[Fault]:
        """Why it cannot run. `names` are the experiment's arms, if the policy is being set."""
        for fact, allowed, message in self.rules(facts.family):
            if getattr(facts, fact) not in allowed:
                yield "#/policy/name", message
        yield from self._own_conflicts(facts, names, active)

    def _own_conflicts(self, facts: Facts, names: Names | None, active: int) -> Iterator[Fault]:
        yield from ()


class RoundRobinSpec(Spec):
    """Algorithm 1 of Moulos (2020)."""

    abilities = RoundRobinKLUCB.abilities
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

    def with_defaults(self, active: int) -> Self:
        return self.model_copy(update={"delta": self.delta or default_delta(active)})

    def _own_conflicts(self, facts: Facts, names: Names | None, active: int) -> Iterator[Fault]:
        if (self.delta or 0) >= 1 / active:
            yield "#/policy/delta", f"must be below 1/K = {1 / active:g}"


class KLUCBSpec(Spec):
    """The arms with the highest upper bounds."""

    abilities = KLUCB.abilities
    name: Literal["klucb"]
    loglog_weight: _LoglogWeight = DEFAULT_LOGLOG_WEIGHT

    def build(self, arms: int, seed: int) -> Policy:
        return KLUCB(self.loglog_weight)


class ThompsonSpec(Spec):
    """Thompson sampling that allows for streaks, moving base rates and heavy tails."""

    abilities = Thompson.abilities
    name: Literal["thompson"]
    seed: _Seed | None = None

    def build(self, arms: int, seed: int, propensities: bool = False) -> Policy:
        return Thompson(self.seed_or(seed), propensities)

    def create(
        self, names: Names, seed: int, *, active: int | None = None, propensities: bool = False
    ) -> Policy:
        return self.build(len(names), seed, propensities)


class TopTwoSpec(Spec):
    """Plays for the soonest verdict, not the most reward."""

    abilities = TopTwo.abilities
    name: Literal["top_two"]
    seed: _Seed | None = None

    def build(self, arms: int, seed: int) -> Policy:
        return TopTwo(self.seed_or(seed))


class FixedSpec(Spec):
    """A plain A/B test: the split never follows the rewards."""

    abilities = Fixed.abilities
    name: Literal["fixed"]
    weights: dict[str, Annotated[float, Field(ge=1e-9, le=1e9)]] | None = Field(
        default=None,
        max_length=MAX_ARMS,
        description="One for each arm, on any scale. An arm that is added later gets their mean.",
    )
    seed: _Seed | None = None

    def build(self, arms: int, seed: int, weights: Sequence[float | None] = ()) -> Policy:
        return Fixed(self.seed_or(seed), weights)

    def create(
        self, names: Names, seed: int, *, active: int | None = None, propensities: bool = False
    ) -> Policy:
        return self.build(len(names), seed, list(map((self.weights or {}).get, names)))

    def _own_conflicts(self, facts: Facts, names: Names | None, active: int) -> Iterator[Fault]:
        if self.weights is None or names is None:
            return
        if unknown := self.weights.keys() - set(names):
            yield "#/policy/weights", f"{min(unknown)[:200]!r} is not among `arms`"
        elif len(self.weights) < active:
            missing = next(name for name in names if name not in self.weights)
            yield "#/policy/weights", f"give each of the `arms` a weight; {missing!r} has none"


class RestlessSpec(Spec):
    """For arms that move whether they are played or not."""

    abilities = Restless.abilities
    name: Literal["restless"]
    seed: _Seed | None = None

    def build(self, arms: int, seed: int) -> Policy:
        return Restless(self.seed_or(seed))


class LoadAwareSpec(Spec):
    """For arms that slow down with their pending plays."""

    abilities = LoadAware.abilities
    name: Literal["load_aware"]
    failure_cost: float | None = Field(
        default=None, gt=0, le=MAX_REWARD, description="A value this high or higher is a failure."
    )

    def build(self, arms: int, seed: int) -> Policy:
        return LoadAware(self.failure_cost)

    def _own_conflicts(self, facts: Facts, names: Names | None, active: int) -> Iterator[Fault]:
        if facts.cap and self.failure_cost and facts.cap < self.failure_cost:
            yield "#/policy/failure_cost", "no value reaches it under model.cap; raise the cap"


class ContextualSpec(Spec):
    """Learns which arm suits which `context`."""

    abilities = Contextual.abilities
    name: Literal["contextual"]
    seed: _Seed | None = None

    def build(self, arms: int, seed: int) -> Policy:
        return Contextual(self.seed_or(seed))


SPECS: dict[str, type[Spec]] = {spec.policy_name(): spec for spec in Spec.__subclasses__()}

if TYPE_CHECKING:
    PolicySpec = Spec
else:
    PolicySpec = Annotated[reduce(or_, SPECS.values()), Field(discriminator="name")]


def default_policy(facts: Facts) -> Spec:
    """Algorithm 1 wherever it can run."""
    if facts.unknown or facts.slots or facts.propensities or facts.priced:
        return ThompsonSpec(name="thompson")
    return RoundRobinSpec(name="round_robin_klucb")


def able(ability: str) -> str:
    """The policies that have that ability, for a message.

    >>> able("local")
    'thompson, top_two or fixed'
    """
    return _any_of([name for name, spec in SPECS.items() if getattr(spec.abilities, ability)])


def _any_of(names: Names) -> str:
    return " or ".join(filter(None, (", ".join(names[:-1]), names[-1])))
