"""Reads a log from a user's own file, or from the service's export."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from service.core.families.base import Floats
from service.lab.errors import BadInput
from service.lab.logs.cells import read_names, read_values
from service.lab.logs.exports import learned_rows
from service.lab.logs.header import EXPORT_COLUMNS
from service.lab.logs.log import DEFAULT_LAYOUT, Indices, Layout, Log
from service.lab.logs.numbers import spell
from service.lab.logs.states import Meaning, read_meanings
from service.lab.logs.suspects import failure_warnings, spelling_warnings, without_summaries
from service.lab.logs.table import Table, column_key, is_export, quoted, read_table
from service.lab.logs.times import time_order
from service.lab.logs.wide import stack_columns

_NAME_THE_COLUMNS = (
    "name the columns with --arm-column, --state-column and --time-column, "
    "or use --wide if each column is an arm"
)
_NAME_THE_TIME = ". With --wide every column is an arm, except the one named by --time-column"
_MISSING = -1


def read_log(path: Path | str, layout: Layout = DEFAULT_LAYOUT) -> Log:
    """Raises BadInput, naming the file, the line and the cause."""
    log = log_of(*read_plays(Path(path), layout), layout, measured=layout.levels is not None)
    return log if layout.levels is None else log.grouped(layout.levels)


def read_plays(path: Path, layout: Layout) -> tuple[Table, list[str]]:
    """A table with a row for each play, and warnings about what was left out.

    Its columns are `arm` and `state`, with `time` if the layout has one, or else an export's.
    """
    time = [layout.time_column] if layout.time_column else []
    if layout.wide:
        table = read_table(path, lambda keys: time, others=True)
        if table.exported:
            raise BadInput(f"{path}: an export has one play a row, so leave out --wide")
        return stack_columns(table, layout.time_column)
    named = [layout.arm_column, layout.state_column, *time]
    if len(set(map(column_key, named))) < len(named):
        raise BadInput("the arm, the state and the time each need a column of their own")
    may_be_export = column_key(named[0]) == "arm" and column_key(named[1]) in ("state", "value")

    def choose(keys: Sequence[str]) -> Sequence[str]:
        if may_be_export and is_export(keys):
            return EXPORT_COLUMNS
        is_load_test = keys.count("success") == 1 and "success" not in map(column_key, named)
        return named + ["success"] * is_load_test

    table = read_table(path, choose, _NAME_THE_COLUMNS)
    if tuple(table.columns) == EXPORT_COLUMNS:
        table = learned_rows(table)
        if column_key(layout.state_column) == "value" or not any(table.columns["state"]):
            table.columns["state"] = [""] * len(table.lines)
        return table, []
    failures = failure_warnings(table, "success") if len(table.columns) > len(named) else []
    columns = dict(
        zip(("arm", "state", "time"), map(table.columns.__getitem__, named), strict=False)
    )
    table, summaries = without_summaries(replace(table, columns=columns), "arm", "state")
    return table, summaries + failures * layout.minimize


def log_of(table: Table, warnings: list[str], layout: Layout, measured: bool) -> Log:
    """`measured` reads the states as measurements: an export's values, or numbers with a unit."""
    arms = read_names(table, "arm", "arm")
    if not layout.wide:
        warnings = warnings + spelling_warnings(table, arms)
    if "status" in table.columns:
        return replace(_from_export(table, arms, layout, measured), warnings=warnings)
    cells = list(map(str.strip, table.columns["state"]))
    advice = _NAME_THE_TIME if layout.wide and not layout.time_column else ""
    meanings = read_meanings(table, cells, layout.rewards, measured, advice)
    if not meanings:
        raise BadInput(f"{table.path}: no row has a state")
    order = time_order(table, "time") if "time" in table.columns else np.arange(len(arms))
    log = _assemble(table.path, arms, cells, meanings, order, None)
    missing = [row for row, cell in enumerate(cells) if cell not in meanings]
    if missing:
        first = min(missing, key=table.lines.__getitem__)
        remark = (
            f"{quoted(cells[first])} is a missing value ({len(missing):,} in all). "
            "Each is a gap in its arm's chain, and no transition is counted across a gap"
        )
        warnings = [*warnings, table.at(first, remark)]
    if empty := sorted(set(arms) - set(log.arms)):
        names = ", ".join(map(quoted, empty[:10]))
        warnings = [*warnings, f"{table.path}: left out for having no value at all: {names}"]
    return replace(log, warnings=warnings, gaps=len(missing))


def _from_export(table: Table, arms: list[str], layout: Layout, measured: bool) -> Log:
    values = read_values(table, "value", "value")
    if any(table.columns["state"]) and not measured:
        states = read_names(table, "state", "state")
        rewards = {**_mean_values(states, values), **layout.rewards}
    else:
        states = list(map(spell, values.tolist()))
        rewards = {**dict(zip(states, values.tolist(), strict=True)), **layout.rewards}
    plays = read_values(table, "play", "play")
    meanings = read_meanings(table, states, rewards, measured=False)
    log = _assemble(table.path, arms, states, meanings, plays.argsort(kind="stable"), plays)
    return replace(log, served=set(table.columns["status"]) != {"imported"})


def _mean_values(states: list[str], values: Floats) -> dict[str, float]:
    """A state's values differ where rewards were sent as numbers, and grouped by `up_to`."""
    index = {state: position for position, state in enumerate(dict.fromkeys(states))}
    rows = np.array(list(map(index.__getitem__, states)))
    firsts = values[np.unique(rows, return_index=True)[1]]
    # Averaging differences keeps a constant reward exact.
    means = firsts + np.bincount(rows, values - firsts[rows]) / np.bincount(rows)
    return dict(zip(index, means.tolist(), strict=True))


def _assemble(
    path: Path,
    arms: list[str],
    cells: list[str],
    meanings: dict[str, Meaning],
    order: Indices,
    plays: Floats | None,
) -> Log:
    """Groups rows by arm, and cuts an arm's rows at a missing value or a skipped play number."""
    listed = sorted(set(meanings.values()))
    rank = {meaning: index for index, meaning in enumerate(listed)}
    state_index = {cell: rank[meaning] for cell, meaning in meanings.items()}
    arm_index = {arm: index for index, arm in enumerate(dict.fromkeys(arms))}
    row_arms = np.array(list(map(arm_index.__getitem__, arms)))
    order = order[row_arms[order].argsort(kind="stable")]
    row_states = np.array([state_index.get(cell, _MISSING) for cell in cells])[order]
    numbers = np.arange(len(order)) if plays is None else plays[order]
    present = row_states != _MISSING
    row_arms, row_states = row_arms[order][present], row_states[present]
    starts = np.flatnonzero((np.diff(row_arms) != 0) | (np.diff(numbers[present]) != 1)) + 1
    names = list(arm_index)
    sequences: dict[str, list[Indices]] = {}
    for arm, run in zip(row_arms[np.append(0, starts)], np.split(row_states, starts), strict=True):
        sequences.setdefault(names[arm], []).append(run)
    rewards, states = zip(*listed, strict=True)
    return Log(path, list(sequences), list(states), list(rewards), list(sequences.values()))
