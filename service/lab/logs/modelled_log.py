"""Reads a log whose states, and perhaps arms, must be those of a given model or experiment."""

from collections.abc import Callable, Container
from dataclasses import replace
from pathlib import Path

from service.experiments.outcomes import BadOutcome, Outcomes
from service.experiments.schemas.models import MarkovModel, ModelSpec
from service.lab.errors import BadInput
from service.lab.logs.log import Layout, Log, read_log
from service.lab.logs.numbers import readings
from service.lab.logs.table import quoted, read_table
from service.lab.simulation.sources import Step


def read_modelled_log(
    path: Path, layout: Layout, model: ModelSpec, arms: Container[str] | None = None
) -> tuple[Log, list[Step]]:
    """The log, and what each of its states is to the model. Raises BadInput for a stranger."""
    log = _read(path, layout, model)
    for arm in log.arms:
        if arms is not None and arm not in arms:
            cause = f"the experiment has no arm {quoted(arm)}; add it, or delete its rows"
            raise _fault(path, layout, layout.arm_column, arm.__eq__, cause)
    return log, steps_of(log, layout, model)


def steps_of(log: Log, layout: Layout, model: ModelSpec) -> list[Step]:
    outcomes, named = Outcomes(model), isinstance(model, MarkovModel)
    steps = []
    try:
        for state, reward in zip(log.states, log.rewards, strict=True):
            steps.append(outcomes.read(state, None) if named else outcomes.read(None, reward))
    except BadOutcome as error:
        cause = error.detail if named else f"{error.detail}, and {quoted(state)} is not"

        def spells_it(cell: str) -> bool:
            return cell == state or reward in readings(cell).values()

        raise _fault(log.path, layout, layout.state_column, spells_it, cause) from None
    return steps


def _read(path: Path, layout: Layout, model: ModelSpec) -> Log:
    if not isinstance(model, MarkovModel):
        return read_log(path, layout)
    if layout.rewards:
        raise BadInput("the model gives each state its reward, so leave out --reward")
    rewards = {state.name: state.reward for state in model.states}
    try:
        return read_log(path, replace(layout, rewards=rewards))
    except BadInput as error:
        # The reader's advice for an unknown state does not hold when the states are fixed.
        fault, advice, _ = str(error).rpartition("; give its reward with")
        if not advice:
            raise
        states = ", ".join(map(quoted, rewards))
        raise BadInput(f"{fault}, nor among the model's states: {states}") from None


def _fault(
    path: Path, layout: Layout, column: str, is_culprit: Callable[[str], bool], cause: str
) -> BadInput:
    """Reads the file again for the line, which a log does not keep."""
    table = read_table(path, lambda header: (layout.arm_column, layout.state_column))
    for row, cell in enumerate(table.columns[column]):
        if is_culprit(cell.strip()):
            return table.fault(row, cause)
    return BadInput(f"{path}: {cause}")
