"""The policies in a comparison, and the experiment that each would be on a server."""

import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from service.core.bandit import Policy
from service.core.errors import InvalidModel
from service.core.model import Model
from service.core.state import ShareBounds
from service.experiments.refusals import Refusal
from service.experiments.schemas.conflicts import check_definition
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.fields import Name, Schema
from service.experiments.schemas.policies import PolicySpec
from service.lab.errors import BadInput, blaming
from service.lab.explain import explain
from service.lab.simulation.baselines import UCB1, BetaThompson, KeepUntilDisappointed, Uniform
from service.lab.simulation.own_policy import OwnPolicy, build_checked, copied_for_each_run

BASELINES: dict[str, Callable[[int], Policy]] = {
    "beta_thompson": BetaThompson,
    "keep_until_disappointed": lambda seed: KeepUntilDisappointed(),
    "ucb1": lambda seed: UCB1(),
    "uniform": Uniform,
}
SlotWeights = Annotated[list[Annotated[float, Field(gt=0, le=1000)]], Field(min_length=1)]
_NEED_BOUNDED_REWARDS = ("beta_thompson", "ucb1")
_SERVED: TypeAdapter[PolicySpec] = TypeAdapter(PolicySpec)
_NAMES = [*_SERVED.json_schema()["discriminator"]["mapping"], *BASELINES]


Entry = str | Mapping[str, Any] | OwnPolicy | Policy
"""A policy's name, its `policy` object (also as JSON text), or a policy of your own."""


@dataclass(frozen=True)
class Contender:
    """A policy as entered in a comparison. `build` makes a new one from each run's seed.

    `spec` is its `policy` object, if the service offers it.
    """

    policy: str
    label: str
    model: Model
    build: Callable[[int], Policy]
    half_life: float | None = None
    shares: ShareBounds | None = None
    spec: PolicySpec | None = None


class _LabOptions(Schema):
    """What a `policy` object may hold here besides what the service takes."""

    label: Name | None = None
    learn_dynamics: bool = False
    half_life_rounds: float | None = Field(default=None, ge=1)
    slots: Literal["learn"] | SlotWeights | None = None


def as_seen(model: Model, learn_dynamics: bool) -> Model:
    """The model as policies know it: with `learn_dynamics`, without its family."""
    if learn_dynamics and not model.rewards:
        raise BadInput("only markov and bernoulli arms have dynamics to learn")
    return replace(model, family=None) if learn_dynamics else model


def contenders(
    entries: Sequence[Entry], model: Model, arms: int, half_life: float | None = None
) -> list[Contender]:
    """One contender for each entry, with labels that differ."""
    if not entries:
        raise BadInput("name at least one policy")
    if half_life is not None and not 1 <= half_life < math.inf:
        raise BadInput("the half-life must be a number of rounds, at least 1")
    found: dict[str, Contender] = {}
    repeats = Counter[str]()
    for entry in entries:
        contender = _contender(entry, model, arms, half_life)
        label = contender.label
        while label in found:
            repeats[contender.label] += 1
            label = f"{contender.label} #{repeats[contender.label] + 1}"
        found[label] = replace(contender, label=label)
    return list(found.values())


def _contender(entry: Entry, model: Model, arms: int, half_life: float | None) -> Contender:
    if isinstance(entry, str):
        entry = _parsed(entry)
    if isinstance(entry, Mapping):
        try:
            return _named(dict(entry), model, arms, half_life)
        except ValidationError as error:
            raise BadInput(f"policy {entry['name']}: {explain(error, entry)}") from None
        except InvalidModel as error:
            raise BadInput(f"policy {entry['name']}: {error}") from None
    own = entry if isinstance(entry, OwnPolicy) else copied_for_each_run(entry)
    return Contender(own.name, own.name, model, partial(build_checked, own), half_life)


def _parsed(text: str) -> dict[str, Any]:
    if not text.lstrip().startswith("{"):
        return {"name": text}
    try:
        return dict(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"the policy {text!r} is not valid JSON: {error}") from None


def _named(fields: dict[str, Any], model: Model, arms: int, half_life: float | None) -> Contender:
    name = fields.get("name")
    if name not in _NAMES:
        raise BadInput(f"no policy has the name {name!r}; choose from {', '.join(_NAMES)}")
    settings = {key: value for key, value in fields.items() if key not in ("name", "label")}
    options = _LabOptions.model_validate(
        {key: fields.pop(key) for key in _LabOptions.model_fields if key in fields}
    )
    if not model.rewards and (options.learn_dynamics or name in _NEED_BOUNDED_REWARDS):
        raise InvalidModel("needs rewards with states, from the markov or bernoulli family")
    model, spec = as_seen(model, options.learn_dynamics), None
    if "slots" in options.model_fields_set:
        slots = options.slots
        weights = tuple(weight / slots[0] for weight in slots) if isinstance(slots, list) else slots
        model = replace(model, slots=weights)
    if name in BASELINES:
        Schema.model_validate({key: fields[key] for key in fields.keys() - {"name"}})
        build = BASELINES[name]
    else:
        spec = _SERVED.validate_python(fields)
        if spec.needs_transitions and model.family is None:
            raise InvalidModel(
                "needs transitions or a known spread; thompson and restless learn them"
            )
        build = partial(spec.build, arms)
        build(0)  # Refuses bad settings before any run starts.
    label = options.label or _label(name, settings)
    return Contender(name, label, model, build, options.half_life_rounds or half_life, spec=spec)


def _label(name: str, settings: dict[str, Any]) -> str:
    notes = ["learned"] if settings.pop("learn_dynamics", False) else []
    notes += [f"{key}={value}" for key, value in settings.items() if value is not None]
    return f"{name} ({', '.join(notes)})" if notes else name


_COIN_STATES = [{"name": "0", "reward": 0}, {"name": "1", "reward": 1}]


def checked_definition(fields: Mapping[str, Any]) -> Definition:
    """Raises BadInput where the service would refuse to create the experiment."""
    document = {field: value for field, value in fields.items() if value is not None}
    try:
        definition = Definition.model_validate(document)
        policy = definition.policy_with_defaults(definition.policy, len(definition.arms))
        check_definition(definition, policy)
    except ValidationError as error:
        raise BadInput(explain(error, document)) from None
    except Refusal as refusal:
        raise BadInput(refusal.detail) from None
    return definition


def definition_for(contender: Contender, shared: Definition, seed: int = 0) -> Definition:
    """The `shared` definition, with the contender's policy and what else is its own."""
    fields, model = shared.model_dump(), contender.model
    fields["half_life_rounds"] = contender.half_life
    fields["slots"] = list(model.slots) if isinstance(model.slots, tuple) else model.slots
    if model.family is None and model.rewards:
        states = fields["model"].get("states", _COIN_STATES)
        fields["model"] = {"family": "markov", "states": states}
        window = fields["reward_window"]
        if window and shared.model.family == "bernoulli":
            window["state"], window["value"] = str(int(window["value"])), None
    if contender.spec is not None:
        fields["policy"] = policy = contender.spec.model_dump()
        if "seed" in policy and policy["seed"] is None:
            policy["seed"] = seed
    return checked_definition(fields)


def check_contenders(contenders: Sequence[Contender], shared: Definition) -> None:
    for contender in contenders:
        with blaming(f"policy {contender.label}"):
            definition_for(contender, shared)
