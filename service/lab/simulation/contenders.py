"""The policies in a comparison, and the experiment that each would be on a server."""

import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from service.core.allocation import Shares
from service.core.bandit import Bandit
from service.core.errors import InvalidModel
from service.core.model import Model
from service.core.policies.base import Chooser
from service.experiments.refusals import Refusal
from service.experiments.schemas.conflicts import check_new
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.fields import Name, Schema
from service.experiments.schemas.policies import SPECS, PolicySpec
from service.lab.errors import BadInput, blaming
from service.lab.explain import explain
from service.lab.simulation.baselines import UCB1, BetaThompson, KeepUntilDisappointed, Uniform

BASELINES: dict[str, Callable[[int], Chooser]] = {
    "beta_thompson": BetaThompson,
    "keep_until_disappointed": lambda seed: KeepUntilDisappointed(),
    "ucb1": lambda seed: UCB1(),
    "uniform": Uniform,
}
SlotWeights = Annotated[list[Annotated[float, Field(gt=0, le=1000)]], Field(min_length=1)]
_NEED_BOUNDED_REWARDS = ("beta_thompson", "ucb1")
_SERVED: TypeAdapter[PolicySpec] = TypeAdapter(PolicySpec)
_NAMES = [*SPECS, *BASELINES]


@dataclass(frozen=True)
class OwnPolicy:
    """A policy of your own. `build` makes a new one for each run, from that run's seed."""

    name: str
    build: Callable[[int], Chooser]


Entry = str | Mapping[str, Any] | OwnPolicy | Chooser
"""A policy's name, its `policy` object (also as JSON text), or a policy of your own."""


@dataclass(frozen=True)
class Contender:
    """A policy as entered in a comparison. `build` makes a new one from each run's seed.

    `spec` is its `policy` object, if the service offers it.
    """

    policy: str
    label: str
    model: Model
    build: Callable[[int], Chooser]
    half_life: float | None = None
    shares: Shares | None = None
    spec: PolicySpec | None = None

    def bandit(self, arms: int, plays: int, seed: int) -> Bandit:
        """Checks an own policy, which would show a false regret if it played too few arms."""
        is_own = self.spec is None and self.policy not in BASELINES
        policy = self.build(seed)
        bandit = Bandit(self.model, policy, arms, plays, self.half_life, seed=seed, checked=is_own)
        bandit.set_shares(self.shares)
        return bandit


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
    entries: Sequence[Entry],
    model: Model,
    arms: int | Sequence[str],
    half_life: float | None = None,
) -> list[Contender]:
    """One contender for each entry, with labels that differ. `arms` are names, or a count."""
    if not entries:
        raise BadInput("name at least one policy")
    if half_life is not None and not 1 <= half_life < math.inf:
        raise BadInput("the half-life must be a number of rounds, at least 1")
    names = list(map(str, range(arms))) if isinstance(arms, int) else arms
    found: dict[str, Contender] = {}
    repeats = Counter[str]()
    for entry in entries:
        contender = _contender(entry, model, names, half_life)
        label = contender.label
        while label in found:
            repeats[contender.label] += 1
            label = f"{contender.label} #{repeats[contender.label] + 1}"
        found[label] = replace(contender, label=label)
    return list(found.values())


def _contender(
    entry: Entry, model: Model, arms: Sequence[str], half_life: float | None
) -> Contender:
    if isinstance(entry, str):
        entry = _parsed(entry)
    if isinstance(entry, Mapping):
        try:
            return _named(dict(entry), model, arms, half_life)
        except ValidationError as error:
            raise BadInput(f"policy {entry['name']}: {explain(error, entry)}") from None
        except InvalidModel as error:
            raise BadInput(f"policy {entry['name']}: {error}") from None
    if isinstance(entry, OwnPolicy):
        return Contender(entry.name, entry.name, model, entry.build, half_life)
    if isinstance(entry, type) or not hasattr(entry, "choose"):
        raise BadInput(
            f"{entry!r} is no policy: give a name, an object with a `choose` method, or "
            "OwnPolicy(name, build) with a function that makes one from a seed"
        )
    name = type(entry).__name__
    return Contender(name, name, model, lambda seed: deepcopy(entry), half_life)


def _parsed(text: str) -> dict[str, Any]:
    if not text.lstrip().startswith("{"):
        return {"name": text}
    try:
        return dict(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"the policy {text!r} is not valid JSON: {error}") from None


def _named(
    fields: dict[str, Any], model: Model, arms: Sequence[str], half_life: float | None
) -> Contender:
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
        if spec.abilities.needs_transitions and model.family is None:
            raise InvalidModel(
                "needs transitions or a known spread; thompson and restless learn them"
            )
        build = partial(spec.create, arms)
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
        check_new(definition)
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
    else:  # Only the service's policies keep to a price or a budget.
        for metric in (fields["metrics"] or {}).values():
            metric["price"] = metric["budget"] = None
    return checked_definition(fields)


def check_contenders(contenders: Sequence[Contender], shared: Definition) -> None:
    for contender in contenders:
        with blaming(f"policy {contender.label}"):
            definition_for(contender, shared)
