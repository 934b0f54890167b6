"""Turns plays into each arm's chain of states."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from service.core.families.base import Floats
from service.experiments.schemas.fields import MAX_REWARD
from service.lab.errors import BadInput
from service.lab.logs.cells import (
    TRUTH,
    as_quantity,
    is_missing,
    name_fault,
    read_names,
    read_quantities,
    read_values,
    spell,
)
from service.lab.logs.log import Log
from service.lab.logs.plays import DEFAULT_LAYOUT, Indices, Layout, Plays, read_plays
from service.lab.logs.table import Table, column_key, quoted

_Meaning = tuple[float, str]
"""A state's reward and its name."""

_MISSING = -1


class UnknownState(BadInput):
    """A state that is no number and has no reward. `fault` is the message without the advice."""

    def __init__(self, fault: str, advice: str) -> None:
        super().__init__(f"{fault}; {advice}")
        self.fault = fault


def read_log(path: Path | str, layout: Layout = DEFAULT_LAYOUT) -> Log:
    """Raises BadInput, naming the file, the line and the cause."""
    log = log_of(read_plays(Path(path), layout), layout.rewards, layout.levels is not None)
    return log if layout.levels is None else log.grouped(layout.levels)


def log_of(plays: Plays, rewards: Mapping[str, float], measured: bool) -> Log:
    """`measured` reads the states as measurements: an export's values, or numbers with a unit."""
    table = plays.table
    if table.exported and column_key(plays.outcome) in ("state", "value"):
        return _from_export(plays, rewards, measured)
    cells = list(map(str.strip, table.columns[plays.outcome]))
    meanings = _meanings(table, cells, rewards, measured)
    if not meanings:
        raise table.fault(None, "no row has a state")
    log = _assemble(plays, cells, meanings)
    if missing := [row for row, cell in enumerate(cells) if cell not in meanings]:
        first = min(missing, key=table.lines.__getitem__)
        table.warn(
            first,
            f"{quoted(cells[first])} is a missing value ({len(missing):,} in all). "
            "Each is a gap in its arm's chain, and no transition is counted across a gap",
        )
    if empty := sorted(set(plays.arms) - set(log.arms)):
        names = ", ".join(map(quoted, empty[:10]))
        table.warn(None, f"left out for having no value at all: {names}")
    return replace(log, gaps=len(missing))


def _meanings(
    table: Table, cells: list[str], rewards: Mapping[str, float], measured: bool
) -> dict[str, _Meaning]:
    """The meaning of each cell that is not missing. `1`, `1.0`, `1,0` and `TRUE` are one state."""
    present = [cell for cell in dict.fromkeys(cells) if cell in rewards or not is_missing(cell)]
    texts = {cell: TRUTH.get(cell.lower(), cell) for cell in present if cell not in rewards}

    def fault(text: str, cause: str) -> BadInput:
        cell = next(cell for cell in texts if texts[cell] == text)
        remedy = f"give its reward with --reward {quoted(cell + '=VALUE')}"
        return UnknownState(table.at(cells.index(cell), f"the state {cause}"), remedy)

    for cell in present:
        if cause := name_fault(cell):
            raise table.fault(cells.index(cell), f"the state {cause}")
        # Among states, `5xx` is a name and not a 5.
        if not measured and cell in texts and (number := as_quantity(cell)) and not number.is_plain:
            raise fault(cell, f"{quoted(cell)} is not a number, unless --levels groups it")
    # Levels are in the units that clients will send, so there 12% stays 12.
    percent = 1 if measured else 100
    numbers = read_quantities(texts.values(), table.delimiter, fault, percent=percent)
    meanings = {}
    for cell in present:
        name = spell(numbers[texts[cell]]) if cell in texts else cell
        reward = rewards[name] if name in rewards else float(name)
        if not abs(reward) <= MAX_REWARD:
            cause = f"the state {quoted(cell)} earns more than {MAX_REWARD:g} in magnitude"
            raise table.fault(cells.index(cell), cause)
        meanings[cell] = float(reward), name
    return meanings


def _from_export(plays: Plays, given: Mapping[str, float], measured: bool) -> Log:
    table = plays.table
    values = read_values(table, "value", "value")
    if column_key(plays.outcome) == "state" and any(table.columns["state"]) and not measured:
        states = read_names(table, "state", "state")
        rewards = _mean_values(states, values)
    else:
        states = list(map(spell, values.tolist()))
        rewards = dict(zip(states, values.tolist(), strict=True))
    log = _assemble(plays, states, _meanings(table, states, {**rewards, **given}, measured=False))
    return replace(log, served=set(table.columns["status"]) != {"imported"})


def _mean_values(states: list[str], values: Floats) -> dict[str, float]:
    """A state's values differ where rewards were sent as numbers, and grouped by `up_to`."""
    index = {state: position for position, state in enumerate(dict.fromkeys(states))}
    rows = np.array(list(map(index.__getitem__, states)))
    firsts = values[np.unique(rows, return_index=True)[1]]
    # Averaging differences keeps a constant reward exact.
    means = firsts + np.bincount(rows, values - firsts[rows]) / np.bincount(rows)
    return dict(zip(index, means.tolist(), strict=True))


def _assemble(plays: Plays, cells: list[str], meanings: dict[str, _Meaning]) -> Log:
    """Groups rows by arm, and cuts an arm's rows at a missing value or a skipped play number."""
    table, listed = plays.table, sorted(set(meanings.values()))
    rank = {meaning: index for index, meaning in enumerate(listed)}
    state_index = {cell: rank[meaning] for cell, meaning in meanings.items()}
    arm_index = {arm: index for index, arm in enumerate(dict.fromkeys(plays.arms))}
    row_arms = np.array(list(map(arm_index.__getitem__, plays.arms)))
    order = plays.order[row_arms[plays.order].argsort(kind="stable")]
    states = np.array([state_index.get(cell, _MISSING) for cell in cells])[order]
    numbers = read_values(table, "play", "play")[order] if table.exported else np.arange(len(order))
    present = states != _MISSING
    order, states, arms = order[present], states[present], row_arms[order][present]
    arm_ends = np.diff(arms) != 0
    starts = np.flatnonzero(arm_ends | (np.diff(numbers[present]) != 1)) + 1
    names = list(arm_index)
    sequences: dict[str, list[Indices]] = {}
    for arm, run in zip(arms[np.append(0, starts)], np.split(states, starts), strict=True):
        sequences.setdefault(names[arm], []).append(run)
    return Log(
        table.path,
        list(sequences),
        [name for _, name in listed],
        [reward for reward, _ in listed],
        list(sequences.values()),
        table.warnings,
        rows=np.split(order, np.flatnonzero(arm_ends) + 1),
    )
