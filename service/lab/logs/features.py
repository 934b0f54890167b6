"""Reads a table's columns as the features of a context."""

import math
from collections.abc import Iterable

import orjson

from service.core.decision import Feature
from service.lab.errors import BadInput
from service.lab.logs.cells import is_missing, read_values
from service.lab.logs.table import Table


def read_feature(table: Table, column: str) -> list[Feature]:
    """Numbers if every cell is one or is missing. Otherwise text, or JSON lists of numbers."""
    try:
        numbers = read_values(table, column, "feature", gaps=True).tolist()
    except BadInput:
        cells = table.columns[column]
        return list(map(_other_features(set(cells)).__getitem__, cells))
    return [None if math.isnan(number) else number for number in numbers]


def _other_features(cells: Iterable[str]) -> dict[str, Feature]:
    # Among categories, "none" or "?" may mean something, and as one more category does no harm.
    features: dict[str, Feature] = {cell: _list(cell) or cell.strip() or None for cell in cells}
    if any(isinstance(feature, list) for feature in features.values()):
        features |= {cell: None for cell in features if is_missing(cell)}
    return features


def _list(cell: str) -> list[float] | None:
    try:
        items = orjson.loads(cell) if cell.startswith("[") else None
    except orjson.JSONDecodeError:
        return None
    return items if items and all(type(item) in (int, float) for item in items) else None
