"""A scenario: simulated arms, and the policies to try on them."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator
from scipy.special import expit

from service.core.errors import InvalidModel
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.experiments.schemas.fields import (
    MAX_ARMS,
    MAX_REWARD,
    MAX_TRANSITION_CELLS,
    Reward,
    Schema,
)
from service.experiments.schemas.models import SMALLEST_EXPONENTIAL_VALUE, ModelSpec
from service.lab.errors import BadInput
from service.lab.explain import explain
from service.lab.simulation.sources import Chain, Independent, Source

_BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("scenarios").iterdir())}
SCENARIOS = tuple(_BUILT_IN)


class SimulatedArm(Schema):
    """The family's member with that `mean` or `theta`, or any chain on the model's states."""

    mean: Reward | None = None
    theta: float | None = None
    transitions: list[list[float]] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if [self.mean, self.theta, self.transitions].count(None) != 2:
            raise ValueError("give exactly one of mean, theta and transitions")
        return self

    def source(self, model: Model) -> Source:
        family, rewards = model.family, model.rewards
        if self.transitions is not None:
            if not rewards:
                raise InvalidModel("this family has no states to move between; give a mean")
            return Chain(self.transitions, rewards)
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
        if not lowest <= mean <= family.highest:
            raise InvalidModel(f"this family's means run from {lowest:g} to {family.highest:g}")
        return Chain([[1 - mean, mean]] * 2, rewards) if rewards else Independent(family, mean)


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


class Scenario(Schema):
    description: str = ""
    model: ModelSpec
    arms: list[SimulatedArm] = Field(min_length=2, max_length=MAX_ARMS)
    plays: int = Field(default=1, ge=1)
    rounds: int = Field(default=10_000, ge=1)
    runs: int = Field(default=20, ge=1)
    policies: Annotated[list[dict[str, Any] | str], Field(min_length=1)] | None = None
    restless: bool = False
    half_life_rounds: float | None = Field(default=None, ge=1)
    delay: int = Field(default=0, ge=0)
    jitter: int = Field(default=0, ge=0)
    loss: float = Field(default=0.0, ge=0, le=1)

    def build(self) -> tuple[Model, list[Source]]:
        if self.plays > len(self.arms):
            raise BadInput(f"plays: at most the number of arms, {len(self.arms)}")
        try:
            model = self.model.build()
        except InvalidModel as error:
            raise BadInput(f"model: {error}") from None
        if len(self.arms) * len(model.rewards) ** 2 > MAX_TRANSITION_CELLS:
            raise BadInput(f"arms × states² must be at most {MAX_TRANSITION_CELLS:,}")
        sources = []
        for position, arm in enumerate(self.arms):
            try:
                sources.append(arm.source(model))
            except InvalidModel as error:
                raise BadInput(f"arms/{position}: {error}") from None
        return model, sources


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
