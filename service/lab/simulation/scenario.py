"""A scenario: simulated arms, and the policies to try on them."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from service.core.errors import InvalidModel
from service.core.model import Model
from service.experiments.schemas.fields import MAX_ARMS, MAX_TRANSITION_CELLS, Schema
from service.experiments.schemas.models import ModelSpec
from service.lab.errors import BadInput
from service.lab.explain import explain
from service.lab.simulation.contenders import SlotWeights
from service.lab.simulation.simulated_arm import Factors, SimulatedArm
from service.lab.simulation.sources import Scalable, Source
from service.lab.simulation.traffic import BaseRate, Subjects
from service.lab.simulation.world import World

_BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("scenarios").iterdir())}
SCENARIOS = tuple(_BUILT_IN)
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

    # What the service is told, as in an experiment's definition.
    model: ModelSpec
    plays: int = Field(default=1, ge=1)
    goal: Literal["maximize", "minimize"] = "maximize"
    slots: Literal["learn"] | SlotWeights | None = None
    min_share: float | None = None
    max_share: float | None = None
    half_life_rounds: float | None = Field(default=None, ge=1)

    def build(self) -> tuple[Model, list[Source]]:
        """The model that policies are given, and the arms."""
        if self.plays > len(self.arms):
            raise BadInput(f"plays: at most the number of arms, {len(self.arms)}")
        try:
            model = self.model.build()
        except InvalidModel as error:
            raise BadInput(f"model: {error}") from None
        if len(self.arms) * len(model.rewards) ** 2 > MAX_TRANSITION_CELLS:
            raise BadInput(f"arms × states² must be at most {MAX_TRANSITION_CELLS:,}")
        sources, factors = [], self._factors()
        for position, arm in enumerate(self.arms):
            try:
                sources.append(arm.source(model, factors))
            except InvalidModel as error:
                raise BadInput(f"arms/{position}: {error}") from None
        slots = self.slots
        model = replace(model, slots=tuple(slots) if isinstance(slots, list) else slots)
        return model.minimizing() if self.goal == "minimize" else model, sources

    def world(self, sources: list[Source]) -> World:
        sign, weights = -1.0 if self.goal == "minimize" else 1.0, self._true_slot_weights()
        world = World(
            sources,
            self.plays,
            self.rounds,
            self.restless,
            sign,
            self.base_rate,
            weights,
            self.subjects,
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
            field = "slot_weights" if self.slot_weights else "slots"
            raise BadInput(f"{field}: give one weight for each of the {self.plays} plays")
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


def load_scenario(scenario: str | Path | Mapping[str, Any]) -> Scenario:
    """Reads a built-in scenario's name, a JSON file, or what such a file holds."""
    document = dict(scenario) if isinstance(scenario, Mapping) else _read(scenario)
    try:
        return Scenario.model_validate(document)
    except ValidationError as error:
        raise BadInput(explain(error, document)) from None


def _read(name: str | Path) -> dict[str, Any]:
    path = _BUILT_IN.get(name, Path(name)) if isinstance(name, str) else name
    try:
        document = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise BadInput(f"no such file or scenario; built in are {', '.join(SCENARIOS)}") from None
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
