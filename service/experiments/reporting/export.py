"""An experiment's log as flat rows, one to a play."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from service.experiments.experiment import Catalogue
from service.experiments.log_page import LogPage
from service.experiments.records import HistoryRecord, timestamp
from service.experiments.reporting.views import describe_plays

COLUMNS = (
    *("round", "decision_id", "created_at", "slot", "arm", "play", "status", "state", "value"),
    *("reported_at", "holdout", "explored", "late_state", "late_value"),
    *("propensity", "context"),
)
_SLICE_CHARACTERS = 2 << 20

Row = dict[str, Any]
"""Values by column. `context` is JSON text."""


@dataclass(frozen=True, slots=True)
class Export:
    pages: Iterator[list[Row]]
    rounds: range
    context_bytes: Iterator[float]  # To a row, where contexts are densest in each part of the log.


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
            "context": record.context,
            **self._catalogue.outcomes.describe((record.state, record.value)),
        }


def play_rows(catalogue: Catalogue, page: LogPage) -> Iterator[Row]:
    for decision in page.decisions:
        shared = {
            "round": decision.round,
            "decision_id": catalogue.decision_id(decision),
            "created_at": timestamp(decision.created_at),
            "holdout": decision.holdout,
            "context": page.contexts.get(decision.round),
        }
        for play in describe_plays(catalogue, page, decision):
            late = play["late"] or {}
            yield {
                **shared,
                **play,
                "play": decision.play_numbers[play["slot"]],
                "explored": decision.explored and play["slot"] == len(decision.arms) - 1,
                "propensity": decision.propensities and decision.propensities[play["slot"]],
                "late_state": late.get("state"),
                "late_value": late.get("value"),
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
