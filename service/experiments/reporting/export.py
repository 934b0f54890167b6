"""An experiment's log as flat rows, one to a play, in CSV or JSON Lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from service.experiments.experiment import Catalogue
from service.experiments.records import HistoryRecord, timestamp
from service.experiments.reporting.views import LogPage, describe_plays

COLUMNS = (
    *("round", "decision_id", "created_at", "slot", "arm", "play", "status", "state", "value"),
    *("reported_at", "holdout", "explored", "late_state", "late_value"),
)
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)[=+\-@']")

Row = dict[str, Any]


class HistoryRows:
    """Numbers imported plays below 0, with a gap wherever a new sequence begins."""

    def __init__(self, catalogue: Catalogue, imported: int) -> None:
        self._catalogue = catalogue
        self._start = -2 * imported - 2
        self._last: dict[int, tuple[int, int]] = {}

    def row(self, record: HistoryRecord) -> Row:
        play, state = self._last.get(record.arm, (self._start, record.state))
        play += 1 if state == record.previous_state else 2
        self._last[record.arm] = play, record.state
        return {
            "created_at": timestamp(record.created_at),
            "arm": self._catalogue.settings.arm_names[record.arm],
            "play": play,
            "status": "imported",
            **self._catalogue.outcomes.describe((record.state, record.value)),
        }


def play_rows(catalogue: Catalogue, page: LogPage) -> Iterator[Row]:
    for decision in page.decisions:
        shared = {
            "round": decision.round,
            "decision_id": catalogue.decision_id(decision),
            "created_at": timestamp(decision.created_at),
            "holdout": decision.holdout,
        }
        for play in describe_plays(catalogue, page, decision):
            late = play["late"] or {}
            yield {
                **shared,
                **play,
                "play": decision.play_numbers[play["slot"]],
                "explored": decision.explored and play["slot"] == len(decision.arms) - 1,
                "late_state": late.get("state"),
                "late_value": late.get("value"),
            }


def as_json_lines(pages: Iterable[list[Row]]) -> Iterator[bytes]:
    for rows in pages:
        yield b"".join(
            orjson.dumps({column: row.get(column) for column in COLUMNS}) + b"\n" for row in rows
        )


def as_csv(pages: Iterable[list[Row]]) -> Iterator[bytes]:
    yield _csv_lines([COLUMNS])
    for rows in pages:
        yield _csv_lines([_cell(row.get(column)) for column in COLUMNS] for row in rows)


def _csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return "true" if value else "false"
    # The apostrophe keeps a spreadsheet from running a name as a formula.
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
