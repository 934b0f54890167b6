"""A scenario: simulated arms and visitors, the experiment's settings, and the policies to try."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self, cast

import numpy as np
from pydantic import BeforeValidator, Field, ValidationError, model_validator
from scipy.special import expit

from service.core.errors import InvalidModel
from service.core.families.base import Floats
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.fields import MAX_ARMS, MAX_REWARD, Reward, Schema
from service.experiments.schemas.metrics import REWARD
from service.experiments.schemas.models import SMALLEST_EXPONENTIAL_VALUE, ModelSpec
from service.lab.errors import BadInput, blaming
from service.lab.explain import explain
from service.lab.simulation.contenders import SlotWeights, checked_definition
from service.lab.simulation.engine import StopAt
from service.lab.simulation.sources import (
    Amounts,
    Chain,
    Coin,
    Constant,
    Distribution,
    Independent,
    NegativeBinomial,
    Normal,
    Scalable,
    Source,
)
from service.lab.simulation.traffic import BaseRate, Factor, Subjects
from service.lab.simulation.world import Change, World

_LAB = Path(__file__).parents[1]
_OF_ARMS = {path.stem: path for path in sorted(_LAB.glob("simulation/scenarios/*.json"))}
_BUILT_IN = _OF_ARMS | {path.stem: path for path in sorted(_LAB.glob("routing/scenarios/*.json"))}
SCENARIOS = tuple(_OF_ARMS)
"""The names of the built-in scenarios, apart from those of routing."""

GivenScenario = str | Path | Mapping[str, Any]
"""A built-in scenario's name, a JSON file, or what such a file holds."""


def read_document(scenario: GivenScenario) -> dict[str, Any]:
    return dict(scenario) if isinstance(scenario, Mapping) else _read(scenario)


def _read(name: str | Path) -> dict[str, Any]:
    path = _BUILT_IN.get(name, Path(name)) if isinstance(name, str) else name
    try:
        document = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise BadInput(f"no such file or scenario; built in are {', '.join(_BUILT_IN)}") from None
    except OSError as error:
        raise BadInput(str(error.strerror)) from None
    except json.JSONDecodeError as error:
        raise BadInput(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except UnicodeDecodeError:
        raise BadInput("not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"not usable JSON: {error}") from None
    if not isinstance(document, dict):
        raise BadInput("a scenario is a JSON object with `model` and `arms`")
    return document


def is_routing(scenario: GivenScenario) -> bool:
    """Whether it is about upstream servers under load, which `service.lab.routing` simulates."""
    with blaming(name_of(scenario)):
        return read_document(scenario).get("kind") == "routing"


def name_of(scenario: GivenScenario) -> str:
    return "scenario" if isinstance(scenario, Mapping) else str(scenario)


Factors = tuple[float, float]
"""The least and the most by which an arm's mean is multiplied in a run."""


class ArmChange(Schema):
    """After that round, the arm's mean is `factor` times what it began with."""

    round: int = Field(ge=1)
    factor: Factor


class SimulatedMetric(Schema):
    """A value of that `size`, by default 1, in a share `rate` of the plays, and 0 in the rest."""

    size: Distribution = Constant(distribution="constant", mean=1)
    rate: float | None = Field(default=None, ge=0, le=1)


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
    changes: list[ArmChange] = Field(default_factory=list, max_length=1000)
    metrics: dict[str, SimulatedMetric] = Field(default_factory=dict)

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
                moved = "" if scaled == mean else f", and its factors take this one to {scaled:g}"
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


_MOST_PERIODS = 1_000_000


def _name_or_object(policy: Any) -> Any:
    if not isinstance(policy, str | dict):
        raise ValueError('a policy is a name such as "thompson", or an object with a "name"')
    return policy


_Policy = Annotated[dict[str, Any] | str, BeforeValidator(_name_or_object)]


class Scenario(Schema):
    description: str = ""
    arms: list[SimulatedArm] = Field(min_length=2, max_length=MAX_ARMS)
    rounds: int = Field(default=10_000, ge=1)
    runs: int = Field(default=20, ge=1)
    looks: int = Field(default=0, ge=0)
    stop_at: StopAt | None = None
    policies: Annotated[list[_Policy], Field(min_length=1)] | None = None

    # How the world behaves.
    restless: bool = False
    base_rate: BaseRate | None = None
    slot_weights: SlotWeights | None = None
    subjects: Subjects | None = None
    delay: int = Field(default=0, ge=0)
    jitter: int = Field(default=0, ge=0)
    loss: float = Field(default=0.0, ge=0, le=1)
    batch: int = Field(default=1, ge=1)
    seconds_per_round: float = Field(default=1.0, ge=1e-6, le=86_400)

    # What the service is told. An experiment's definition checks these.
    model: ModelSpec
    plays: int = 1
    goal: Any = None
    slots: Any = None
    min_share: Any = None
    max_share: Any = None
    half_life_rounds: Any = None
    reward_window: Any = None
    holdout: Any = None
    sticky_seconds: Any = None
    unit: Any = None
    tolerance: Any = None
    control: Any = None
    traffic: Any = None
    audience: Any = None
    metrics: Any = None
    segments: Any = None
    covariate: Any = None

    @property
    def is_whole_experiment(self) -> bool:
        """Whether it uses anything that a bare bandit does not know of."""
        by_arm = any(isinstance(share, dict) for share in (self.min_share, self.max_share))
        has_any = self.reward_window or self.holdout or self.metrics or by_arm
        return bool(has_any or self._subjects() or self.traffic is not None)

    def _subjects(self) -> Subjects | None:
        needs_them = self.unit == "subject" or self.sticky_seconds or self.audience
        return self.subjects or (
            Subjects() if needs_them or self.segments or self.covariate else None
        )

    def definition(self) -> Definition:
        """The experiment that the scenario describes. Its arms are named by position."""
        told = Scenario.model_fields.keys() & Definition.model_fields.keys() - {"description"}
        fields = {field: getattr(self, field) for field in sorted(told)}
        return checked_definition(fields | {"key": "simulated", "arms": [*range(len(self.arms))]})

    def build(self) -> tuple[Model, list[Source]]:
        """The model that policies are given, and the arms."""
        definition = self.definition()
        try:
            model, plain_model = definition.build_model(), self.model.build()
        except InvalidModel as error:
            raise BadInput(f"model: {error}") from None
        sources, (least, most), by_group = [], self._common_factors(), self._group_factors()
        for position, arm in enumerate(self.arms):
            own = np.outer([1.0, *(change.factor for change in arm.changes)], by_group[:, position])
            try:
                sources.append(arm.source(plain_model, (least * own.min(), most * own.max())))
            except InvalidModel as error:
                raise BadInput(f"arms/{position}: {error}") from None
        return model, sources

    def world(self, sources: list[Source]) -> World:
        world = World(
            sources,
            self.plays,
            self.rounds,
            self.restless,
            sign=-1.0 if self.goal == "minimize" else 1.0,
            base_rate=self.base_rate,
            slot_weights=self._true_slot_weights(),
            subjects=self._subjects(),
            changes=[
                Change(change.round, position, change.factor)
                for position, arm in enumerate(self.arms)
                for change in arm.changes
            ],
        )
        if world.is_scaled and not all(isinstance(source, Scalable) for source in sources):
            raise BadInput(
                "base_rate, changes, slot weights and subjects who differ all scale an arm's mean, "
                "which a Markov chain does not allow; use arms with independent rewards"
            )
        return self._with_metrics(world)

    def _with_metrics(self, world: World) -> World:
        definition = self.definition()
        specs = {spec.source or name: spec for name, spec in (definition.metrics or {}).items()}
        for position, arm in enumerate(self.arms):
            for name in sorted((arm.metrics.keys() ^ specs.keys()) - {REWARD}):
                cause = "is missing, and a metric reads it" if name in specs else "is in no metric"
                raise BadInput(f"arms/{position}/metrics: {name!r} {cause}")
        if not specs:
            return world
        metrics = [
            {name: Amounts(each.size, each.rate) for name, each in arm.metrics.items()}
            for arm in self.arms
        ]
        control = int(definition.control or next(iter(definition.holdout_arms), 0))
        penalties = np.zeros(len(self.arms))
        for name, spec in (definition.metrics or {}).items():
            means = np.array(_true_means(world, metrics, spec.source or name, spec.family))
            penalties += (spec.price or 0.0) * means
            if spec.budget is not None:
                penalties[means * self.plays > max(spec.budget, means.min() * self.plays)] = np.inf
            if spec.guardrail is not None:
                harm = (means - means[control]) * (1 if spec.goal == "minimize" else -1)
                penalties[harm > spec.guardrail * abs(means[control])] = np.inf
        return replace(world, metrics=metrics, penalties=penalties.tolist())

    def _true_slot_weights(self) -> list[float] | None:
        return self.slot_weights or (self.slots if isinstance(self.slots, list) else None)

    def _group_factors(self) -> Floats:
        """By group and arm."""
        arms, groups = len(self.arms), (self.subjects or Subjects()).everyone()
        for index, group in enumerate(groups):
            place = f"subjects/groups/{index}"
            if isinstance(group.factor, list) and len(group.factor) != arms:
                raise BadInput(f"{place}/factor: give one number, or one for each of {arms} arms")
            if max(group.exclude, default=0) >= arms or len(set(group.exclude)) > arms - self.plays:
                raise BadInput(
                    f"{place}/exclude: give positions from 0 to {arms - 1}, "
                    f"and leave at least {self.plays} to play"
                )
        return np.array([np.broadcast_to(group.factor, arms) for group in groups])

    def _common_factors(self) -> Factors:
        weights = self._true_slot_weights() or [1.0] * self.plays
        if len(weights) != self.plays:
            raise BadInput(f"slot_weights: give one weight for each of the {self.plays} plays")
        if self.base_rate is None:
            return min(weights), max(weights)
        if self.rounds > _MOST_PERIODS * self.base_rate.period_rounds:
            raise BadInput(f"base_rate/period_rounds: a run has at most {_MOST_PERIODS:,} periods")
        rates = self.base_rate.by_period(self.rounds)
        if rates.min() < 0 or not rates.any():
            raise BadInput(
                f"base_rate: it is {rates.min():g} in period {rates.argmin()}; "
                "it must never be below 0, and not always 0"
            )
        return float(rates.min()) * min(weights), float(rates.max()) * max(weights)


def _true_means(
    world: World, metrics: list[dict[str, Amounts]], name: str, family: str
) -> list[float]:
    """Each arm's mean of a metric that reads that name."""
    sources = world.arms if name == REWARD else [each[name] for each in metrics]
    if family == "bernoulli" and all(isinstance(source, Amounts) for source in sources):
        return [1.0 if each.rate is None else each.rate for each in cast(list[Amounts], sources)]
    return world.means() if name == REWARD else [source.mean for source in sources]


def load_scenario(scenario: GivenScenario) -> Scenario:
    document = read_document(scenario)
    if document.get("kind") == "routing":
        raise BadInput("this is a routing scenario; run it with `simulate_routing`")
    try:
        return Scenario.model_validate(document)
    except ValidationError as error:
        raise BadInput(explain(error, document)) from None
