"""An experiment's log as flat rows, one to a play, and those as CSV or JSON Lines."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from service.experiments.experiment import Catalogue
from service.experiments.log_page import LogPage
from service.experiments.records import HistoryRecord, Tally, timestamp
from service.experiments.reporting.csv_escaping import escape_cell
from service.experiments.reporting.views import describe_plays
from service.experiments.schemas.metrics import REWARD, MetricSpec

COLUMNS = (
    *("round", "decision_id", "created_at", "slot", "arm", "play", "status", "state", "value"),
    *("reported_at", "holdout", "explored", "late_state", "late_value"),
    *("propensity", "context", "subject"),
)
_SLICE_CHARACTERS = 2 << 20

Row = dict[str, Any]
"""Values by column. `context` is JSON text."""

_NAMES = ("decision_id", "arm", "state", "late_state")


@dataclass(frozen=True, slots=True)
class Export:
    columns: tuple[str, ...]  # `COLUMNS`, and then the metrics.
    pages: Iterator[list[Row]]
    rounds: range
    context_bytes: Iterator[float]  # To a row, where contexts are densest in each part of the log.


def metric_columns(catalogue: Catalogue) -> dict[str, tuple[str, MetricSpec]]:
    """By column: the name that its metric reads, and the metric."""
    columns: dict[str, tuple[str, MetricSpec]] = {}
    taken = set(COLUMNS)
    for name, spec in (catalogue.definition.metrics or {}).items():
        column = name
        while column.casefold() in taken:  # Warehouses ignore the case of a column's name.
            column = f"metric.{column}"
        taken.add(column.casefold())
        columns[column] = spec.source or name, spec
    return columns


def _metric_value(spec: MetricSpec, tally: Tally | None) -> float | None:
    if tally is None:
        return None
    if spec.per == "report":
        return tally.reported / tally.reports if tally.reports else None
    return tally.total if spec.kind.sums else spec.kind.value(tally.reported, tally.refunded)


class HistoryRows:
    """Numbers imported plays below 0, with a gap wherever a new sequence begins."""

    def __init__(self, catalogue: Catalogue, imported: int) -> None:
        self._catalogue = catalogue
        self._metrics = metric_columns(catalogue)
        self._start = -2 * imported - 2
        self._last: dict[int, tuple[int, int]] = {}

    def row(self, record: HistoryRecord) -> Row:
        play, state = self._last.get(record.arm, (self._start, record.state))
        play += 1 if state == record.previous_state else 2
        self._last[record.arm] = play, record.state
        values = {**(record.metrics or {}), REWARD: record.value}
        return {
            "created_at": timestamp(record.created_at),
            "arm": self._catalogue.settings.arm_names[record.arm],
            "play": play,
            "status": "imported",
            "context": record.context,
            **self._catalogue.outcomes.describe((record.state, record.value)),
            **{
                column: _metric_value(spec, Tally(1, values[name]))
                for column, (name, spec) in self._metrics.items()
                if name in values
            },
        }


def play_rows(catalogue: Catalogue, page: LogPage) -> Iterator[Row]:
    metrics = metric_columns(catalogue)
    for decision in page.decisions:
        shared = {
            "round": decision.round,
            "decision_id": catalogue.decision_id(decision),
            "created_at": timestamp(decision.created_at),
            "holdout": decision.holdout,
            "context": page.contexts.get(decision.round),
            "subject": decision.subject,
        }
        for play in describe_plays(catalogue, page, decision):
            late = play["late"] or {}
            key = decision.arms[play["slot"]], decision.round
            yield {
                **shared,
                **play,
                "play": decision.play_numbers[play["slot"]],
                "explored": decision.explored and play["slot"] == len(decision.arms) - 1,
                "propensity": decision.propensities and decision.propensities[play["slot"]],
                "late_state": late.get("state"),
                "late_value": late.get("value"),
                **{
                    column: _metric_value(spec, page.tally(key, name))
                    for column, (name, spec) in metrics.items()
                },
            }


def sliced(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Each play repeats its decision's context, so a small page can make a very long text."""
    slice_: list[Row] = []
    size = 0
    for row in rows:
        slice_.append(row)
        size += len(row.get("context") or "")
        if size >= _SLICE_CHARACTERS:
            yield slice_
            slice_, size = [], 0
    if slice_:
        yield slice_


def as_json_lines(export: Export) -> Iterator[bytes]:
    for rows in export.pages:
        yield b"".join(_json_line(export.columns, row) for row in rows)


def as_csv(export: Export) -> Iterator[bytes]:
    columns = export.columns
    yield _csv_lines([map(escape_cell, columns)])
    for rows in export.pages:
        yield _csv_lines([_cell(column, row.get(column)) for column in columns] for row in rows)


def _json_line(columns: Iterable[str], row: Row) -> bytes:
    fields = {column: row.get(column) for column in columns}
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
