"""Reads a log whose states, and perhaps arms, must be those of a given model or experiment."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from service.experiments.outcomes import BadOutcome, Outcomes
from service.experiments.schemas.models import MarkovModel, ModelSpec
from service.lab.errors import BadInput
from service.lab.logs.cells import read_names
from service.lab.logs.log import Layout, Log
from service.lab.logs.numbers import readings
from service.lab.logs.reading import log_of, read_plays
from service.lab.logs.states import UnknownState
from service.lab.logs.suspects import spelling_key
from service.lab.logs.table import Table, quoted
from service.lab.simulation.sources import Step


def read_modelled_log(
    path: Path, layout: Layout, model: ModelSpec, arms: Collection[str] | None = None
) -> tuple[Log, list[Step]]:
    """The log, and for each of its states the model's state and the value.

    Raises BadInput for a state or an arm that the model or the experiment does not have.
    """
    table, warnings = read_plays(path, layout)
    log = _log_for(model, table, warnings, layout)
    for arm in log.arms:
        if arms is not None and arm not in arms:
            row = read_names(table, "arm", "arm").index(arm)
            raise table.fault(row, _unknown_arm(arm, arms))
    outcomes, names = Outcomes(model), state_names(model)
    steps = []
    try:
        for state, reward in zip(log.states, log.rewards, strict=True):
            if state in names or (names and not has_levels(model)):
                steps.append(outcomes.read(state, None))
            else:
                steps.append((outcomes.read(None, reward)[0], reward))
    except BadOutcome as error:
        cause = error.detail if names else f"{error.detail}, and {quoted(state)} is not"
        raise _state_fault(table, state, reward, cause) from None
    return log, steps


def state_names(model: ModelSpec) -> dict[str, float]:
    """The reward of each of the model's states, by name."""
    states = model.states if isinstance(model, MarkovModel) else []
    return {state.name: state.reward for state in states}


def has_levels(model: ModelSpec) -> bool:
    """Whether the model sorts numbers into its states by their `up_to`."""
    return any(state.get("up_to") is not None for state in model.model_dump().get("states", ()))


def _log_for(model: ModelSpec, table: Table, warnings: list[str], layout: Layout) -> Log:
    names = state_names(model)
    if layout.levels is not None:
        if not has_levels(model):
            raise BadInput(
                "--levels needs a model whose states have `up_to`; "
                "make one with `fit --levels`, or leave --levels out"
            )
        if layout.levels != len(names):
            remark = f"the model's own {len(names)} levels are used, not {layout.levels} new ones"
            warnings = [*warnings, remark]
    if has_levels(model):
        layout = replace(layout, rewards={**layout.rewards, **names})
    elif names and layout.rewards:
        raise BadInput("the model gives each state its reward, so leave out --reward")
    elif names:
        layout = replace(layout, rewards=names)
    try:
        return log_of(table, warnings, layout, measured=has_levels(model))
    except UnknownState as error:
        if not names or has_levels(model):
            raise
        states = ", ".join(map(quoted, names))
        raise BadInput(f"{error.fault}, nor among the model's states: {states}") from None


def _unknown_arm(arm: str, arms: Collection[str]) -> str:
    cause = f"the experiment has no arm {quoted(arm)}"
    for known in arms:
        if spelling_key(known) == spelling_key(arm):
            return f"{cause}; {arm!a} and its {known!a} differ only in spelling"
    return f"{cause}; add it, or delete its rows"


def _state_fault(table: Table, state: str, reward: float, cause: str) -> BadInput:
    cells = table.columns["state"]
    for row, cell in enumerate(cells if any(cells) else table.columns["value"]):
        if cell.strip() == state or reward in readings(cell.strip()).values():
            return table.fault(row, cause)
    return BadInput(f"{table.path}: {cause}")
