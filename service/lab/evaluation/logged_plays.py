"""Reads a log of plays with their propensities."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from service.core.policies.contextual.arrays import Floats
from service.core.policies.contextual.columns import Columns
from service.core.policies.contextual.sample import Sample
from service.lab.errors import BadInput
from service.lab.logs.cells import read_names, read_values
from service.lab.logs.exports import learned_rows
from service.lab.logs.features import read_feature
from service.lab.logs.suspects import spelling_warnings
from service.lab.logs.table import Table, column_key, is_export, read_table

NO_PROPENSITIES = (
    "without the chance that each arm had of being played, a log cannot say what another policy "
    'would have earned. Run the experiment under contextual, or with "propensities": true'
)
_ADVICE = "name the columns with --arm-column, --value-column, --propensity-column and their like"
_ROWS_AT_A_TIME = 20_000
_LARGEST_VALUE = 1e100


@dataclass(frozen=True)
class LogColumns:
    arm: str = "arm"
    value: str = "value"
    propensity: str = "propensity"
    slot: str | None = None
    context: Sequence[str] = ()


@dataclass(frozen=True)
class LoggedPlays:
    """`plays.scores` are the log's values. A play whose propensity is not known has NaN."""

    arms: list[str]
    plays: Sample
    has_slots: bool
    warnings: list[str]


def read_plays(path: Path, names: LogColumns) -> LoggedPlays:
    def choose(header: Sequence[str]) -> list[str]:
        chosen = [names.arm, names.value, *filter(None, [names.slot]), *names.context]
        if names.propensity != LogColumns.propensity or column_key(names.propensity) in header:
            chosen.append(names.propensity)
        if is_export(header):
            chosen += ["status", *(name for name in ("slot", "context") if name in header)]
        return list(dict.fromkeys(chosen))

    outcomes = set(map(column_key, (names.arm, names.value, names.propensity)))
    for name in (name for name in names.context if column_key(name) in outcomes):
        raise BadInput(f"the column {name!r} is not known before a decision, so it is no context")
    table, warnings = read_table(path, choose, _ADVICE), []
    if table.exported:
        rows, table = len(table.lines), learned_rows(table)
        if unanswered := rows - len(table.lines):
            warnings.append(f"{path}: left out {unanswered:,} plays that have no reward")
    arm_names = read_names(table, names.arm, "arm")
    arms = {name: position for position, name in enumerate(sorted(set(arm_names)))}
    values = read_values(table, names.value, "value")
    for row in np.flatnonzero(np.abs(values) > _LARGEST_VALUE)[:1]:
        raise table.fault(row, f"the value {values[row]:g} is too large")
    slot = names.slot or ("slot" if table.exported else None)
    has_slots = bool(slot and len(set(table.columns[slot]) - {""}) > 1)
    plays = Sample(
        _contexts(table, names.context, slot if has_slots else None),
        np.arange(len(values)),
        np.array([arms[name] for name in arm_names]),
        values,
        _propensities(table, names.propensity),
    )
    return LoggedPlays(list(arms), plays, has_slots, warnings + spelling_warnings(table, arm_names))


def _propensities(table: Table, column: str) -> Floats:
    if column not in table.columns:
        return np.full(len(table.lines), np.nan)
    propensities = read_values(table, column, "propensity", gaps=True)
    for row in np.flatnonzero((propensities <= 0) | (propensities > 1 + 1e-6))[:1]:
        raise table.fault(
            row,
            f"the propensity is {propensities[row]:g}; as the chance of an arm that was played, "
            "it must be above 0 and at most 1",
        )
    return propensities


def _contexts(table: Table, names: Sequence[str], slot: str | None) -> Columns:
    whole = "context" if table.exported and "context" in table.columns else None
    objects = [name for name in names if name == whole or _holds_objects(table.columns[name])]
    plain = {name: read_feature(table, name) for name in names if name not in objects}
    contexts = Columns(len(table.lines))
    for name in dict.fromkeys([*objects, *filter(None, [whole])]):
        starts = range(0, contexts.rows, _ROWS_AT_A_TIME)
        unpacked = Columns.joined([_objects(table, name, start) for start in starts])
        contexts.numbers |= unpacked.numbers
        contexts.categories |= unpacked.categories
        contexts.lists |= unpacked.lists
    for name, values in plain.items():
        contexts.add(name, values)
    if slot:
        contexts.add(f"\0{slot}", table.columns[slot])  # No feature has such a name.
    return contexts


def _holds_objects(cells: list[str]) -> bool:
    return next(filter(None, cells), "").startswith("{")


def _objects(table: Table, column: str, start: int) -> Columns:
    def parsed(row: int, cell: str) -> dict[str, Any]:
        try:
            return {**orjson.loads(cell or "{}")}
        except (orjson.JSONDecodeError, TypeError):
            raise table.fault(row, f"the cell in {column!r} is not a JSON object") from None

    cells = enumerate(table.columns[column][start : start + _ROWS_AT_A_TIME], start)
    contexts = [parsed(row, cell) for row, cell in cells]
    try:
        return Columns.of(contexts)
    except (TypeError, ValueError):
        cause = (
            f"here or below, a feature in {column!r} is an object, or a list of other than numbers"
        )
        raise table.fault(start, cause) from None
