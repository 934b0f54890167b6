"""Reads a log's plays with their values, propensities and contexts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from service.core.policies.contextual.sample import Columns, Floats, Sample
from service.lab.errors import BadInput
from service.lab.logs.cells import read_values
from service.lab.logs.plays import Layout, Plays, read_plays
from service.lab.logs.table import Table, column_key, quoted

Split = Literal["even"] | Mapping[str, float]
"""How a plain A/B test shared its traffic: evenly, or by these weights on any scale."""

_ADVICE = "name the columns with --arm-column, --value-column, --propensity-column and their like"
_ROWS_AT_A_TIME = 20_000
_LARGEST_VALUE = 1e100


@dataclass(frozen=True)
class LoggedPlays:
    """`plays.scores` are the log's values. A play whose propensity is not known has NaN."""

    arms: list[str]
    plays: Sample
    has_slots: bool
    warnings: list[str]


def read_logged_plays(
    path: Path, layout: Layout, propensity: str, slot: str | None, split: Split | None
) -> LoggedPlays:
    if column_key(propensity) in map(column_key, layout.context_columns):
        raise BadInput(
            f"the column {propensity!r} is not known before a decision, so is no context"
        )
    required = [name for name in (slot, propensity) if name not in (None, "propensity")]
    read = read_plays(path, layout, list(filter(None, required)), ["propensity", "slot"], _ADVICE)
    table = read.table
    values = read_values(table, read.outcome, "value", gaps=True)
    for row in np.flatnonzero(np.abs(values) > _LARGEST_VALUE)[:1].tolist():
        raise table.fault(row, f"the value {values[row]:g} is too large")
    arms = {name: position for position, name in enumerate(sorted(set(read.arms)))}
    positions = np.array([arms[name] for name in read.arms])
    propensities = _propensities(table, propensity)
    if split is not None:
        if not np.isnan(propensities).all():
            cause = "the log has propensities, so leave out --split"
            raise table.fault(None, f"{cause}, or drop them with --ignore-column {propensity}")
        propensities = _shares(table, split, list(arms))[positions]
    slot = slot or ("slot" if table.exported and "slot" in table.columns else None)
    has_slots = bool(slot and len(set(table.columns[slot]) - {""}) > 1)
    contexts = _contexts(read, slot if has_slots else None)
    plays = Sample(contexts, np.arange(len(values)), positions, values, propensities)
    if len(missing := np.flatnonzero(np.isnan(values))):
        if len(missing) == len(values):
            raise table.fault(None, "no row has a value")
        table.warn(
            missing[0],
            f"left out this row, and in all {len(missing):,} that have no value. "
            "If an empty cell means that nothing was earned, write 0 there",
        )
        plays = plays.take(np.flatnonzero(~np.isnan(values)))
    return LoggedPlays(list(arms), plays, has_slots, table.warnings)


def _propensities(table: Table, column: str) -> Floats:
    if column not in table.columns:
        return np.full(len(table), np.nan)
    propensities = read_values(table, column, "propensity", gaps=True)
    for row in np.flatnonzero((propensities <= 0) | (propensities > 1 + 1e-6))[:1].tolist():
        raise table.fault(
            row,
            f"the propensity is {propensities[row]:g}; as the chance of an arm that was played, "
            "it must be above 0 and at most 1",
        )
    return propensities


def _shares(table: Table, split: Split, arms: list[str]) -> Floats:
    weights = dict.fromkeys(arms, 1.0) if split == "even" else split
    if not isinstance(weights, Mapping) or not all(0 < x < math.inf for x in weights.values()):
        raise BadInput("--split is even, or a share above 0 for each arm, as in a=0.9,b=0.1")
    for name in sorted(weights.keys() - arms):
        raise table.fault(None, f"--split names {quoted(name)}, which no row has")
    for name in sorted(set(arms) - weights.keys()):
        raise table.fault(None, f"--split gives no share to the arm {quoted(name)}")
    total = sum(weights.values())
    return np.array([weights[arm] / total for arm in arms])


def _contexts(read: Plays, slot: str | None) -> Columns:
    contexts, parts = read.contexts(), []
    while part := list(islice(contexts, _ROWS_AT_A_TIME)):
        parts.append(Columns.of(part))
    columns = Columns.joined(parts)
    if slot:
        columns.add(f"\0{slot}", read.table.columns[slot])  # No feature has such a name.
    return columns
