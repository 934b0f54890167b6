"""Lists across experiments."""

from datetime import datetime
from typing import Literal

from service.api.responses.base import Answer, Cursor
from service.api.responses.experiments import Change, Experiment
from service.api.responses.report import Check


class ListedVerdict(Answer):
    state: Literal["clear", "close", "open"]
    text: str


class ListedExperiment(Experiment):
    verdict: ListedVerdict | None
    """As of a few seconds ago, or longer on a busy server. Null before the first decision."""
    leaders: list[str]
    checks: list[Check]
    attention: bool
    """It has an undermining check, a breach, or a verdict that nobody has acted on."""
    last_decision_at: datetime | None


class ExperimentPage(Answer):
    items: list[ListedExperiment]
    next_cursor: Cursor
    total: int
    """Of those that match, on all pages."""
    unreadable: list[str]
    """The keys of any on this page whose stored settings are damaged. The log has the cause."""


class RecordedChange(Change):
    experiment: str | None
    """Null for `key_created` and `key_revoked`."""
    kind: str
    """As for one experiment, or `created`, `deleted`, `key_created` or `key_revoked`."""
    round: int | None  # type: ignore[assignment]
    """Null for those four."""


class RecordPage(Answer):
    items: list[RecordedChange]
    next_cursor: Cursor
