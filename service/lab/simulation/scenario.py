"""A scenario: simulated arms, and the policies to try on them."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from service.core.errors import InvalidModel
from service.core.model import Model
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.fields import MAX_ARMS, Schema
from service.experiments.schemas.models import ModelSpec
from service.lab.errors import BadInput
from service.lab.explain import explain
from service.lab.simulation.contenders import SlotWeights
from service.lab.simulation.definitions import checked_definition
from service.lab.simulation.scenario_files import SCENARIOS, GivenScenario, read_document
from service.lab.simulation.simulated_arm import Factors, SimulatedArm
from service.lab.simulation.sources import Scalable, Source
from service.lab.simulation.traffic import BaseRate, Subjects
from service.lab.simulation.world import World

__all__ = ["SCENARIOS", "Scenario", "load_scenario"]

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

    @property
    def is_whole_experiment(self) -> bool:
        """Whether it uses anything that a bare bandit does not know of."""
        return bool(self.reward_window or self.holdout or self.sticky_seconds or self.subjects)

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
        sources, factors = [], self._factors()
        for position, arm in enumerate(self.arms):
            try:
                sources.append(arm.source(plain_model, factors))
            except InvalidModel as error:
                raise BadInput(f"arms/{position}: {error}") from None
        return model, sources

    def world(self, sources: list[Source]) -> World:
        needs_subjects = self.unit == "subject" or self.sticky_seconds
        world = World(
            sources,
            self.plays,
            self.rounds,
            self.restless,
            sign=-1.0 if self.goal == "minimize" else 1.0,
            base_rate=self.base_rate,
            slot_weights=self._true_slot_weights(),
            subjects=self.subjects or (Subjects() if needs_subjects else None),
        )
        if world.is_scaled and not all(isinstance(source, Scalable) for source in sources):
            raise BadInput(
                "base_rate, slot weights and subjects who differ all move an arm's mean from play "
                "to play, which a Markov chain does not allow; use arms with independent rewards"
            )
        return world

    def _true_slot_weights(self) -> list[float] | None:
        return self.slot_weights or (self.slots if isinstance(self.slots, list) else None)

    def _factors(self) -> Factors:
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


def load_scenario(scenario: GivenScenario) -> Scenario:
    document = read_document(scenario)
    if document.get("kind") == "routing":
        raise BadInput("this is a routing scenario; run it with `simulate_routing`")
    try:
        return Scenario.model_validate(document)
    except ValidationError as error:
        raise BadInput(explain(error, document)) from None
