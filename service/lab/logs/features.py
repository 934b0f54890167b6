"""Reads a table's columns as contexts, with the features that a request would have had."""

import re
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import orjson

from service.core.decision import Context
from service.experiments.schemas.context import flatten
from service.lab.errors import BadInput
from service.lab.logs.cells import TRUTH, are_bare_numbers, as_quantity, is_missing, read_quantities
from service.lab.logs.table import Table, column_key, quoted

_NO_NUMBER = re.compile(r"unknown|error|[+-]?(inf|infinity|∞)", re.IGNORECASE)
# Up to this many values, such as 3G, 4G and wifi, are learned as well as categories.
_FEW_VALUES = 10


def read_contexts(table: Table, columns: Sequence[str]) -> Iterator[Context]:
    """Each row's context. A column named `context` holds whole ones, as JSON objects."""
    features = [read_feature(table, column) for column in columns]
    nested = [
        column
        for column, values in zip(columns, features, strict=True)
        if not {dict, list}.isdisjoint(map(type, values))
    ]
    whole = next((column for column in nested if column_key(column) == "context"), "")
    rows = zip(*features, strict=True) if features else repeat((), len(table))
    for row, values in enumerate(rows):
        context = dict(zip(columns, values, strict=True))
        if whole and not isinstance(context[whole], list):
            context = (context.pop(whole) or {}) | context
        try:
            yield flatten(context) if nested else context
        except ValueError as error:
            raise table.fault(row, str(error)) from None


def read_feature(table: Table, column: str) -> list[Any]:
    """The column as JSON, as true and false, as numbers, or else as categories."""
    cells = table.columns[column]
    texts = {cell: cell.strip() for cell in dict.fromkeys(cells)}
    present = [text for text in dict.fromkeys(texts.values()) if not is_missing(text)]

    def fault(text: str, cause: str) -> BadInput:
        row = next(row for row, cell in enumerate(cells) if texts[cell] == text)
        return table.fault(row, f"in the column {column!r}, {cause}")

    values: dict[str, Any]
    if present and _json(present[0]) is not None:
        values = {text: _json(text) for text in present}
        for text in (text for text in present if values[text] is None):
            raise fault(text, f"{quoted(text)} is not a JSON object or list, as the others are")
    elif all(text.lower() in TRUTH for text in present):
        values = {text: text.lower() == "true" for text in present}
    elif (numeric := _numeric(present)) is not None:
        values = read_quantities(numeric, table.delimiter, fault)
        words = [text for text in present if text not in values]
        values |= {text: float(TRUTH[text.lower()]) for text in words if text.lower() in TRUTH}
        if strays := [text for text in words if text not in values]:
            remark = f"{quoted(strays[0])} is no number, and is read as missing"
            more = f", as are {len(strays) - 1:,} other values" if len(strays) > 1 else ""
            table.warnings.append(str(fault(strays[0], remark + more)))
    else:  # Among categories, "none" or "?" may mean something, and is one more of them.
        values = {text: text for text in texts.values() if text}
    by_cell = {cell: values.get(text) for cell, text in texts.items()}
    return list(map(by_cell.__getitem__, cells))


def _numeric(texts: list[str]) -> list[str] | None:
    """The texts that are numbers, if the column is one of numbers."""
    if are_bare_numbers(texts):
        return texts
    numbers = {text: quantity for text in texts if (quantity := as_quantity(text))}
    others = [text for text in texts if text not in numbers and text.lower() not in TRUTH]
    are_plain = all(quantity.is_plain for quantity in numbers.values())
    if numbers and are_plain and all(map(_NO_NUMBER.fullmatch, others)):
        return list(numbers)
    return list(numbers) if len(numbers) > max(_FEW_VALUES, len(others)) else None


def _json(text: str) -> Any:
    try:
        return orjson.loads(text) if text.startswith(("{", "[")) else None
    except orjson.JSONDecodeError:
        return None
