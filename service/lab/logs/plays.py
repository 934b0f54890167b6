"""The one reader behind every log command: a file of any layout as a table with one play a row."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from service.core.decision import Context
from service.experiments.schemas.fields import MAX_STATES
from service.lab.errors import BadInput
from service.lab.logs import suspects
from service.lab.logs.cells import (
    TRUTH,
    as_quantity,
    is_missing,
    name_fault,
    read_names,
    read_values,
)
from service.lab.logs.features import read_contexts
from service.lab.logs.table import EXPORT_COLUMNS, Table, column_key, is_export, quoted, read_table
from service.lab.logs.times import time_order

Indices = NDArray[np.intp]

_NAME_THE_COLUMNS = (
    "name the columns with --arm-column, --state-column and --time-column, "
    "or use --wide if each column is an arm"
)
_LEARNED = {"reported", "defaulted", "imported"}
_NOT_LEARNED = {"pending", "skipped"}
_REWARD_MEASURES = ["reward", "value", "quality", "score"]
_STACKED = ""  # No column of a file is read under this name.


@dataclass(frozen=True, slots=True)
class Layout:
    """Which columns to read, and what their values mean.

    `rewards` are for states that are not their own reward. `wide` reads each column as an arm
    and each row as a step. `levels` groups numbers into that many states, and `minimize` says
    that lower is better. `context_columns` hold what was known before each play.
    """

    arm_column: str = "arm"
    state_column: str = "state"
    time_column: str | None = None
    rewards: Mapping[str, float] = field(default_factory=dict)
    wide: bool = False
    levels: int | None = None
    minimize: bool = False
    ignored_columns: Sequence[str] = ()
    context_columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        levels = self.levels
        if levels is not None and not (isinstance(levels, int) and 2 <= levels <= MAX_STATES):
            raise BadInput(f"--levels must be a whole number from 2 to {MAX_STATES}")
        if self.wide and self.arm_column != "arm":
            raise BadInput("with --wide every column is an arm, so leave out --arm-column")


DEFAULT_LAYOUT = Layout()


@dataclass(frozen=True)
class Plays:
    """`arms` has each row's arm, and the column `outcome` its state or value.

    `order` lists the rows from earliest to latest. `context` names the columns of features, and
    `extras` the column of each further number that was asked for and found.
    """

    table: Table
    arms: list[str]
    outcome: str
    order: Indices
    context: Sequence[str]
    extras: Mapping[str, str]

    def contexts(self) -> Iterator[Context]:
        return read_contexts(self.table, self.context)


def read_plays(
    path: Path,
    layout: Layout,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    advice: str = _NAME_THE_COLUMNS,
) -> Plays:
    """Also reads the `required` columns, and those of `optional` that the file has.

    Summary rows are left out, and so are an export's plays that have no reward.
    """
    if layout.wide:
        return read_wide(path, layout).stacked()
    time = [layout.time_column] if layout.time_column else []
    arm, outcome = layout.arm_column, layout.state_column
    if len(set(map(column_key, [arm, outcome, *time]))) < 2 + len(time):
        raise BadInput("the arm, the outcome and the time each need a column of their own")
    for name in layout.context_columns:
        if column_key(name) in map(column_key, (arm, outcome)):
            raise BadInput(f"the column {name!r} is not known before a decision, so is no context")

    def choose(keys: Sequence[str]) -> list[str]:
        wished = [*optional, *["success"] * layout.minimize]
        found = [name for name in wished if keys.count(column_key(name)) == 1]
        if column_key(arm) == "arm" and is_export(keys):
            found += [*EXPORT_COLUMNS[:-1], *["context"] * ("context" in keys)]
        return [*time, arm, outcome, *layout.context_columns, *required, *found]

    table = read_table(path, choose, advice, ignored=layout.ignored_columns)
    context = layout.context_columns
    if table.exported and "play" in table.columns:
        table = _learned_rows(table)
        context = list(dict.fromkeys([*context, *table.columns.keys() & {"context"}]))
        order = read_values(table, "play", "play").argsort(kind="stable")
    else:
        if "success" in table.columns and column_key(outcome) != "success":
            suspects.warn_of_failures(table, "success")
        table = suspects.without_summaries(replace(table, exported=False), arm, outcome)
        order = time_order(table, time[0]) if time else np.arange(len(table))
    arms = read_names(table, arm, "arm")
    suspects.warn_of_spellings(table, arms)
    extras = {name: name for name in (*required, *optional) if name in table.columns}
    return Plays(table, arms, outcome, order, context, extras)


def _learned_rows(export: Table) -> Table:
    statuses = list(map(str.strip, export.columns["status"]))
    for status in sorted(set(statuses) - _LEARNED - _NOT_LEARNED):
        raise export.fault(statuses.index(status), f"{quoted(status)} is not the status of a play")
    learned = export.keep([status in _LEARNED for status in statuses])
    if not learned.lines:
        raise export.fault(None, "no play in this export has a reward yet")
    if unanswered := len(export) - len(learned):
        export.warn(None, f"left out {unanswered:,} plays that have no reward")
    return learned


@dataclass(frozen=True)
class Wide:
    """A table in which each row has every arm's outcome.

    `outcomes` names each arm's column, and `metrics` does so for each further measure.
    """

    table: Table
    order: Indices
    outcomes: dict[str, str]
    metrics: dict[str, dict[str, str]]
    context: Sequence[str]

    def stacked(self) -> Plays:
        """One play a row. A shorter column has ended, so its last empty cells are no gaps."""
        columns, order = self.table.columns, self.order.tolist()
        lengths = {
            arm: max(
                (at + 1 for at, row in enumerate(order) if columns[name][row].strip()), default=0
            )
            for arm, name in self.outcomes.items()
        }
        plays = [(row, arm) for at, row in enumerate(order) for arm in lengths if at < lengths[arm]]
        extras = {name: f"{name} of each arm" for name in self.metrics}
        by_arm = {_STACKED: self.outcomes} | {extras[name]: self.metrics[name] for name in extras}
        stacked = {name: [columns[name][row] for row, _ in plays] for name in self.context} | {
            name: [columns[of[arm]][row] if arm in of else "" for row, arm in plays]
            for name, of in by_arm.items()
        }
        lines = [self.table.lines[row] for row, _ in plays]
        table = replace(self.table, lines=lines, columns=stacked, labels=[""] * len(plays))
        arms = [arm for _, arm in plays]
        return Plays(table, arms, _STACKED, np.arange(len(plays)), self.context, extras)


def read_wide(path: Path, layout: Layout, measures: bool = False) -> Wide:
    """Each column is an arm. With `measures`, those named like `ARM:quality` are, if it has any."""
    time = [layout.time_column] if layout.time_column else []
    named = [*time, *layout.context_columns]
    table = read_table(path, lambda keys: named, others=True, ignored=layout.ignored_columns)
    if table.exported:
        raise table.fault(None, "an export has one play a row, so leave out --wide")
    rest, context = [name for name in table.columns if name not in named], layout.context_columns
    metrics = measure_columns(rest) if measures else {}
    if metrics:
        used = {column for by_arm in metrics.values() for column in by_arm.values()}
        context = context or [name for name in rest if name not in used]
        outcomes = metrics.pop(_reward_measure(table, layout, list(metrics)))
    elif layout.state_column != "state":
        raise BadInput("with --wide every column is an arm, so leave out --state-column")
    else:
        outcomes = {name: name for name in rest}
    if not outcomes:
        raise table.fault(None, "no column is left to read as an arm")
    table = suspects.without_wide_summaries(table, list(outcomes.values()), layout.time_column)
    outcomes = _checked_arms(table, outcomes, layout)
    order = time_order(table, time[0]) if time else np.arange(len(table))
    return Wide(table, order, outcomes, metrics, context)


def measure_columns(names: Sequence[str]) -> dict[str, dict[str, str]]:
    """The columns named `ARM:MEASURE`, by measure and arm. A port, as in `host:80`, is none."""
    found: dict[str, dict[str, str]] = {}
    for name in names:
        arm, _, measure = map(str.strip, name.rpartition(":"))
        if arm and measure[:1].isalpha():
            found.setdefault(measure, {})[arm] = name
    return found if any(len(by_arm) > 1 for by_arm in found.values()) else {}


def _reward_measure(table: Table, layout: Layout, measures: list[str]) -> str:
    by_key = {column_key(measure): measure for measure in measures}
    is_named = layout.state_column != "state"
    wanted = [column_key(layout.state_column)] if is_named else _REWARD_MEASURES
    found = [by_key[key] for key in wanted if key in by_key] or ([] if is_named else measures)
    if len(found) != 1:
        known = ", ".join(map(quoted, measures))
        raise table.fault(None, f"the arms have {known}; name the reward with --state-column")
    return found[0]


def _checked_arms(table: Table, outcomes: dict[str, str], layout: Layout) -> dict[str, str]:
    """Leaves out the empty columns, and refuses one that is mostly text."""
    kept = {}
    for arm, column in outcomes.items():
        if cause := name_fault(arm):
            raise table.fault(None, f"the column name {cause}")
        cells = list(map(str.strip, table.columns[column]))
        counts = Counter(filter(None, cells))
        texts = [cell for cell in counts if not _may_be_outcome(cell, layout)]
        if texts and 2 * sum(map(counts.__getitem__, texts)) >= counts.total():
            raise table.fault(
                cells.index(texts[0]),
                f"the column {quoted(column)} is read as an arm, but holds text such as "
                f"{quoted(texts[0])}; leave it out with --ignore-column {quoted(column)}, name it "
                "with --time-column, or give its states their rewards with --reward",
            )
        if counts:
            kept[arm] = column
        else:
            table.warn(None, f"the column {quoted(column)} is empty, and is left out")
    if not kept:
        raise table.fault(None, "every arm's column is empty")
    suspects.warn_of_spellings(table, list(kept), by_row=False)
    suspects.warn_of_odd_columns(table, kept.values())
    return kept


def _may_be_outcome(cell: str, layout: Layout) -> bool:
    is_word = cell in layout.rewards or cell.lower() in TRUTH
    return is_word or as_quantity(cell) is not None or is_missing(cell)
