"""A file's rows as text, the header first, each with the number of its line."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

from service.lab.errors import BadInput

Rows = Iterator[tuple[int, list[str]]]

_LONGEST_CELL = 4 << 20  # An exported context can pass the csv module's own limit.


def csv_rows(path: Path, lines: Iterable[str], above: int, delimiter: str, padded: bool) -> Rows:
    """`above` lines come before `lines` in the file. `padded` skips spaces after a delimiter."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = above + 1
    try:
        for cells in reader:
            yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"{path}, line {line}: {error}; is a quote left open?") from None


def json_rows(path: Path, lines: Iterable[str]) -> Rows:
    """The first object's keys are the header."""
    keys: list[str] = []
    for number, line in enumerate(lines, start=1):
        if line.isspace():
            continue
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError:
            record = None
        if not isinstance(record, dict):
            raise BadInput(f"{path}, line {number}: JSON Lines has one whole object on each line")
        if not keys:
            keys = list(record)
            yield number, keys
        yield number, list(map(as_text, map(record.get, keys)))


def as_text(value: Any) -> str:
    """A typed value as a CSV file would spell it."""
    if value is None:
        return ""
    if isinstance(value, bool | dict | list):
        return orjson.dumps(value, default=str).decode()
    return str(value)
