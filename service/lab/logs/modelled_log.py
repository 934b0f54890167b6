"""Reads a log whose states must be those of a given model."""

from dataclasses import replace
from pathlib import Path

from service.experiments.outcomes import BadOutcome, Outcomes
from service.experiments.schemas.models import MarkovModel, ModelSpec
from service.lab.errors import BadInput
from service.lab.logs.log import Log
from service.lab.logs.plays import Layout, Plays, read_plays
from service.lab.logs.reading import UnknownState, log_of
from service.lab.logs.table import quoted
from service.lab.simulation.sources import Step


def read_modelled_log(path: Path, layout: Layout, model: ModelSpec) -> tuple[Log, list[Step]]:
    """The log, and for each of its states the model's state and the value.

    Raises BadInput for a state that the model does not have.
    """
    layout = layout_for(model, layout)
    return modelled_log(read_plays(path, layout), layout, model)


def layout_for(model: ModelSpec, layout: Layout) -> Layout:
    """The layout with the rewards of the model's states."""
    names = state_names(model)
    if layout.levels is not None and not _has_levels(model):
        raise BadInput(
            "--levels needs a model whose states have `up_to`; "
            "make one with `fit --levels`, or leave --levels out"
        )
    if names and layout.rewards and not _has_levels(model):
        raise BadInput("the model gives each state its reward, so leave out --reward")
    return replace(layout, rewards={**layout.rewards, **names})


def modelled_log(plays: Plays, layout: Layout, model: ModelSpec) -> tuple[Log, list[Step]]:
    """As `read_modelled_log`, for plays that were read with `layout_for` that model."""
    outcomes, names = Outcomes(model), state_names(model)
    takes_values = not names or _has_levels(model)
    if layout.levels not in (None, len(names)):
        remark = f"the model's own {len(names)} levels are used, not {layout.levels} new ones"
        plays.table.warn(None, remark)
    try:
        log = log_of(plays, layout.rewards, measured=takes_values)
    except UnknownState as error:
        if takes_values:
            raise
        states = ", ".join(map(quoted, names))
        raise BadInput(f"{error.fault}, nor among the model's states: {states}") from None
    steps = []
    for index, (state, reward) in enumerate(zip(log.states, log.rewards, strict=True)):
        try:
            if state in names or not takes_values:
                steps.append(outcomes.read(state, None))
            else:
                steps.append((outcomes.read(None, reward)[0], reward))
        except BadOutcome as error:
            cause = error.detail if names else f"{error.detail}, and {quoted(state)} is not"
            rows = (
                row for arm, rows in enumerate(log.rows) for row in rows[log.chain(arm) == index]
            )
            raise plays.table.fault(min(rows), cause) from None
    return log, steps


def state_names(model: ModelSpec) -> dict[str, float]:
    """The reward of each of the model's states, by name."""
    states = model.states if isinstance(model, MarkovModel) else []
    return {state.name: state.reward for state in states}


def _has_levels(model: ModelSpec) -> bool:
    """Whether the model sorts numbers into its states by their `up_to`."""
    return isinstance(model, MarkovModel) and any(each.up_to is not None for each in model.states)
