"""Tables with a context in each row: every model's result on a prompt, or the right label."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from service.core.decision import Context
from service.core.families.base import Floats
from service.experiments.schemas.fields import MAX_REWARD
from service.lab.logs import suspects
from service.lab.logs.cells import read_names, read_values
from service.lab.logs.features import read_contexts
from service.lab.logs.plays import DEFAULT_LAYOUT, Layout, measure_columns, read_wide
from service.lab.logs.table import read_header, read_table


@dataclass(frozen=True)
class Prompts:
    """`values` and each of `metrics` are by row and arm, with NaN where a cell is missing."""

    arms: list[str]
    values: Floats
    metrics: dict[str, Floats]
    contexts: list[Context]
    warnings: list[str]


def has_measures(path: Path) -> bool:
    """Whether the file has columns named like `ARM:quality`."""
    return bool(measure_columns(read_header(path)))


def read_prompts(path: Path, layout: Layout = DEFAULT_LAYOUT) -> Prompts:
    """Reads columns named `ARM:MEASURE`, or else each column as an arm. Raises `BadInput`."""
    wide = read_wide(path, layout, measures=True)
    table, arms = wide.table, list(wide.outcomes)

    def numbers(columns: Mapping[str, str]) -> Floats:
        found = np.full((len(table), len(arms)), np.nan)
        for position, column in enumerate(map(columns.get, arms)):
            if column is not None:
                found[:, position] = read_values(table, column, f"cell of {column!r}", gaps=True)
        for row, position in np.argwhere(np.abs(found) > MAX_REWARD)[:1].tolist():
            raise table.fault(row, f"{found[row, position]:g} is beyond {MAX_REWARD:g}")
        return found

    values = numbers(wide.outcomes)
    kept = np.asarray(~np.isnan(values).all(axis=1))
    if not kept.any():
        raise table.fault(None, "no row has a value")
    if not kept.all():
        remark = f"left out this row, and in all {(~kept).sum():,} in which no arm has a value"
        table.warn(int(kept.argmin()), remark)
    metrics = {name: numbers(columns)[kept] for name, columns in wide.metrics.items()}
    contexts = list(read_contexts(table.keep(kept.tolist()), wide.context))
    return Prompts(arms, values[kept], metrics, contexts, table.warnings)


def read_labelled(
    path: Path, label_column: str, layout: Layout = DEFAULT_LAYOUT
) -> tuple[list[str], list[Context], list[str]]:
    """Each row's label and context, and warnings. The context is by default every other column."""
    named, advice = [label_column, *layout.context_columns], "name it with --label-column"
    others = not layout.context_columns
    table = read_table(path, lambda keys: named, advice, others, layout.ignored_columns)
    table = suspects.without_summaries(table, label_column)
    labels = read_names(table, label_column, "label")
    suspects.warn_of_spellings(table, labels)
    contexts = read_contexts(table, [name for name in table.columns if name != label_column])
    return labels, list(contexts), table.warnings
