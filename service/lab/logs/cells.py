"""Reads a table's column as names or as numbers."""

import math
import re

import numpy as np

from service.core.families.base import Floats
from service.experiments.schemas.fields import NAME_PATTERN
from service.lab.errors import BadInput
from service.lab.logs.numbers import read_numbers
from service.lab.logs.table import Table, quoted

TRUTH = {"false": "0", "true": "1"}
_MISSING = re.compile(r"[-–—−.?]*|#?n[./]?a\.?|<na>|[+-]?nan|null|\(null\)|none|nil|\\n|missing")
_LONGEST_NAME = 200


def is_missing(text: str) -> bool:
    """Whether the cell is empty, or is one of the usual ways to write that there is no value."""
    return _MISSING.fullmatch(text.strip().casefold()) is not None


def read_names(table: Table, column: str, what: str) -> list[str]:
    """The column's cells as names that the service would take. `what` is their word in errors."""
    cells = table.columns[column]
    names = {cell: cell if table.exported else cell.strip() for cell in dict.fromkeys(cells)}
    for cell, name in names.items():
        if cause := name_fault(name):
            raise table.fault(cells.index(cell), f"the {what} {cause}")
    return list(map(names.__getitem__, cells))


def name_fault(name: str) -> str | None:
    if not name:
        return "is empty; fill it in or delete the row"
    if not name.isprintable() and not re.fullmatch(NAME_PATTERN, name):
        return f"{quoted(name)} holds a line break or control character; is a quote left open?"
    if len(name) > _LONGEST_NAME:
        return f"{quoted(name)} is longer than {_LONGEST_NAME} characters"
    return None


def read_values(table: Table, column: str, what: str, gaps: bool = False) -> Floats:
    """The column's numbers, with true and false as 1 and 0. With `gaps`, a missing one is NaN."""
    cells = table.columns[column]
    texts = {cell: TRUTH.get(cell.strip().lower(), cell.strip()) for cell in dict.fromkeys(cells)}

    def fault(text: str, cause: str) -> BadInput:
        row = next(row for row, cell in enumerate(cells) if texts[cell] == text)
        return table.fault(row, f"the {what} {cause}")

    present = (text for text in texts.values() if not (gaps and is_missing(text)))
    numbers = read_numbers(present, table.delimiter, fault)
    values = {cell: numbers.get(text, math.nan) for cell, text in texts.items()}
    return np.fromiter(map(values.__getitem__, cells), float, len(cells))
