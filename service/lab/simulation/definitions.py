"""The experiment that a contender would be on a server. The service's own rules check it."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from service.experiments.refusals import Refusal
from service.experiments.schemas.conflicts import check_definition
from service.experiments.schemas.definition import Definition
from service.lab.errors import BadInput, blaming
from service.lab.explain import explain
from service.lab.simulation.players import Contender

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
