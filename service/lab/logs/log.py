"""A log of the states that arms were seen in: a user's own file, or the service's export."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from service.experiments.schemas.fields import MAX_REWARD, NAME_PATTERN
from service.lab.errors import BadInput
from service.lab.logs.numbers import read_numbers, spell
from service.lab.logs.table import Table, column_key, quoted, read_table
from service.lab.logs.times import time_order

Indices = NDArray[np.intp]

_EXPORT_COLUMNS = ("arm", "state", "value", "play", "status", "decision_id")
_LEARNED = {"reported", "defaulted", "imported"}
_NOT_LEARNED = {"pending", "skipped"}
_TRUTH = {"false": "0", "true": "1"}
_LONGEST_NAME = 200


@dataclass(frozen=True, slots=True)
class Layout:
    """Which columns to read, and the rewards of states that are not their own."""

    arm_column: str = "arm"
    state_column: str = "state"
    time_column: str | None = None
    rewards: Mapping[str, float] = field(default_factory=dict)


DEFAULT_LAYOUT = Layout()


@dataclass(frozen=True, slots=True)
class Log:
    """Arms as first seen, and states by rising reward.

    `sequences` holds, for each arm, its runs of adjacent plays as indices into `states`.
    """

    path: Path
    arms: list[str]
    states: list[str]
    rewards: list[float]
    sequences: list[list[Indices]]

    def chain(self, arm: int) -> Indices:
        """All of an arm's states in time order."""
        return np.concatenate(self.sequences[arm])


def read_log(path: Path | str, layout: Layout = DEFAULT_LAYOUT) -> Log:
    """Raises BadInput, naming the file, the line and the cause."""
    named = [layout.arm_column, layout.state_column, *filter(None, [layout.time_column])]
    if len(set(map(column_key, named))) < len(named):
        raise BadInput("the arm, the state and the time each need a column of their own")
    may_be_export = list(map(column_key, named[:2])) == ["arm", "state"]

    def choose(header: Sequence[str]) -> Sequence[str]:
        is_export = may_be_export and all(column_key(name) in header for name in _EXPORT_COLUMNS)
        return _EXPORT_COLUMNS if is_export else named

    table = read_table(Path(path), choose)
    if len(table.columns) == len(_EXPORT_COLUMNS):
        return _from_export(table, layout)
    arms = _names(table, layout.arm_column, "arm", str.strip)
    states = _names(table, layout.state_column, "state", str.strip)
    meanings = _meanings(table, states, layout.rewards)
    order = time_order(table, layout.time_column) if layout.time_column else np.arange(len(arms))
    return _assemble(table.path, arms, states, meanings, order, None)


def _from_export(table: Table, layout: Layout) -> Log:
    statuses = table.columns["status"]
    for status in sorted(set(statuses) - _LEARNED - _NOT_LEARNED):
        raise table.fault(statuses.index(status), f"{quoted(status)} is not the status of a play")
    learned = [status in _LEARNED for status in statuses]
    if not any(learned):
        raise BadInput(f"{table.path}: no play in this export has a reward yet")
    columns = {name: list(compress(cells, learned)) for name, cells in table.columns.items()}
    table = Table(table.path, table.delimiter, list(compress(table.lines, learned)), columns)

    def unguarded(name: str) -> str:
        """CSV exports put an apostrophe before names that a spreadsheet would run."""
        return name.removeprefix("'") if table.delimiter else name

    arms = _names(table, "arm", "arm", unguarded)
    values = _numbers(table, columns["value"], "value")
    if any(columns["state"]):
        states = _names(table, "state", "state", unguarded)
        rewards = {**dict(zip(states, values, strict=True)), **layout.rewards}
    else:
        states, rewards = list(map(spell, values)), dict(layout.rewards)
    plays = np.array(_numbers(table, columns["play"], "play"))
    meanings = _meanings(table, states, rewards)
    return _assemble(table.path, arms, states, meanings, plays.argsort(kind="stable"), plays)


def _names(table: Table, column: str, what: str, tidy: Callable[[str], str]) -> list[str]:
    cells = table.columns[column]
    names = {cell: tidy(cell) for cell in dict.fromkeys(cells)}
    allowed = re.compile(NAME_PATTERN)
    for cell, name in names.items():
        if not name:
            cause = "is empty; fill it in or delete the row"
        elif not allowed.fullmatch(name):
            cause = f"{quoted(name)} holds a line break or control character; is a quote left open?"
        elif len(name) > _LONGEST_NAME:
            cause = f"{quoted(name)} is longer than {_LONGEST_NAME} characters"
        else:
            continue
        raise table.fault(cells.index(cell), f"the {what} {cause}")
    return list(map(names.__getitem__, cells))


def _numbers(table: Table, cells: list[str], what: str) -> list[float]:
    def fault(text: str, cause: str) -> BadInput:
        return table.fault(cells.index(text), f"the {what} {cause}")

    numbers = read_numbers(dict.fromkeys(cells), table.delimiter, fault)
    return list(map(numbers.__getitem__, cells))


def _meanings(
    table: Table, states: list[str], rewards: Mapping[str, float]
) -> dict[str, tuple[float, str]]:
    """The reward and name of each spelling. `1`, `1.0`, `1,0` and `TRUE` are one state."""

    def fault(text: str, cause: str) -> BadInput:
        advice = f"give its reward with --reward {quoted(text + '=VALUE')}"
        return table.fault(states.index(text), f"the state {cause}; {advice}")

    unnamed = [state for state in dict.fromkeys(states) if state not in rewards]
    spellings = [_TRUTH.get(state.casefold(), state) for state in unnamed]
    numbers = read_numbers(spellings, table.delimiter, fault)
    names = {state: state for state in set(states)}
    names |= {state: spell(numbers[text]) for state, text in zip(unnamed, spellings, strict=True)}
    meanings = {}
    for state, name in names.items():
        reward = rewards[name] if name in rewards else float(name)
        if not abs(reward) <= MAX_REWARD:
            raise fault(state, f"{quoted(state)} earns more than {MAX_REWARD:g} in magnitude")
        meanings[state] = float(reward), name
    return meanings


def _assemble(
    path: Path,
    arms: list[str],
    states: list[str],
    meanings: dict[str, tuple[float, str]],
    order: Indices,
    plays: NDArray[np.float64] | None,
) -> Log:
    """Groups rows by arm, and cuts an arm's rows wherever its `plays` skip a number."""
    listed = sorted(set(meanings.values()))
    rank = {meaning: index for index, meaning in enumerate(listed)}
    state_index = {state: rank[meaning] for state, meaning in meanings.items()}
    arm_index = {arm: index for index, arm in enumerate(dict.fromkeys(arms))}
    row_arms = np.array(list(map(arm_index.__getitem__, arms)))
    order = order[row_arms[order].argsort(kind="stable")]
    row_arms = row_arms[order]
    row_states = np.array(list(map(state_index.__getitem__, states)))[order]
    breaks = np.diff(row_arms) != 0
    if plays is not None:
        breaks |= np.diff(plays[order]) != 1
    starts = np.flatnonzero(breaks) + 1
    sequences: list[list[Indices]] = [[] for _ in arm_index]
    for arm, run in zip(row_arms[np.append(0, starts)], np.split(row_states, starts), strict=True):
        sequences[arm].append(run)
    rewards, names = zip(*listed, strict=True)
    return Log(path, list(arm_index), list(names), list(rewards), sequences)
