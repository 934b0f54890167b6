"""Turns a table with a column for each arm into one with a row for each play."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from service.lab.errors import BadInput
from service.lab.logs.cells import name_fault
from service.lab.logs.numbers import readings
from service.lab.logs.suspects import ends_in_sum, heading_warnings, is_summary, leave_out
from service.lab.logs.table import Table, quoted
from service.lab.logs.times import time_order

_ROWS_OF_A_CLOCK = 8


def stack_columns(table: Table, time_column: str | None) -> tuple[Table, list[str]]:
    """A table with the columns `arm` and `state`, each arm's rows in time order, and warnings."""
    arms = [name for name in table.columns if name != time_column]
    if not arms:
        raise BadInput(f"{table.path}: there is no column besides the time")
    for arm in arms:
        if cause := name_fault(arm):
            raise BadInput(f"{table.path}: the column name {cause}")
    table, warnings = leave_out(table, _summary_rows(table, arms, time_column))
    warnings += heading_warnings(table, arms)
    for arm in arms:
        if not any(map(str.strip, table.columns[arm])):
            warnings.append(f"{table.path}: the column {quoted(arm)} is empty, and is left out")
        elif _only_rises(table.columns[arm]):
            warnings.append(
                f"{table.path}: the column {quoted(arm)} only rises, yet is read as an arm; "
                "if it is the time or the step, name it with --time-column"
            )
        elif is_summary(arm):
            warnings.append(
                f"{table.path}: the column {quoted(arm)} is read as an arm; "
                "delete it if it is a summary of the others"
            )
    order = (
        time_order(table, time_column) if time_column else np.arange(len(table.lines))
    ).tolist()
    stacked: dict[str, list[str]] = {"arm": [], "state": []}
    lines = []
    for arm in arms:
        cells = [table.columns[arm][row] for row in order]
        while cells and not cells[-1].strip():  # A shorter column has ended; these are no gaps.
            cells.pop()
        stacked["arm"] += [arm] * len(cells)
        stacked["state"] += cells
        lines += [table.lines[row] for row in order[: len(cells)]]
    return replace(table, lines=lines, columns=stacked), warnings


def _summary_rows(table: Table, arms: list[str], time_column: str | None) -> list[int]:
    labels = table.columns[time_column or arms[0]]
    summaries = set(filter(is_summary, set(labels)))
    rows = [row for row, label in enumerate(labels) if label in summaries]
    if len(rows) == len(summaries) > 0 and len(rows) < len(labels):
        return rows
    columns = [table.columns[arm] for arm in arms]
    # An arm that is always 0 has a sum of 0, which proves nothing either way.
    moving = [cells for cells in columns if len(set(cells)) > 2]
    return [len(table.lines) - 1] if moving and all(map(ends_in_sum, moving)) else []


def _only_rises(cells: list[str]) -> bool:
    numbers = (next(iter(readings(cell.strip()).values()), np.nan) for cell in cells)
    return len(cells) >= _ROWS_OF_A_CLOCK and all(a < b for a, b in pairwise(numbers))
