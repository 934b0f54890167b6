"""An export's rows as CSV or JSON Lines, a chunk of bytes for each page of rows."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from service.experiments.reporting.cells import escape_cell
from service.experiments.reporting.export import COLUMNS, Export, Row

_NAMES = ("decision_id", "arm", "state", "late_state")


def as_json_lines(export: Export) -> Iterator[bytes]:
    for rows in export.pages:
        yield b"".join(map(_json_line, rows))


def as_csv(export: Export) -> Iterator[bytes]:
    yield _csv_lines([COLUMNS])
    for rows in export.pages:
        yield _csv_lines([_cell(column, row.get(column)) for column in COLUMNS] for row in rows)


def _json_line(row: Row) -> bytes:
    fields = {column: row.get(column) for column in COLUMNS}
    if context := fields["context"]:
        fields["context"] = orjson.Fragment(context)
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)


def _csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _cell(column: str, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    if column == "context":  # JSON's own escape keeps it both safe and exact.
        return value.replace(";", r"\u003b")
    return escape_cell(value) if column in _NAMES else value
