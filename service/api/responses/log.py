"""Answers about the log."""

from datetime import datetime
from typing import Any, Literal

from service.api.responses.base import Answer, Cursor
from service.api.responses.traffic import Decision
from service.core.decision import Source


class Outcome(Answer):
    state: str | None
    value: float | None
    """The reward. Null for a skipped play."""


class LoggedReward(Outcome):
    slot: int
    arm: str
    status: Literal["reported", "defaulted", "skipped"]
    reported_at: datetime | None
    late: Outcome | None
    """The first reward that came after the deadline. It was not learned."""


class LoggedDecision(Decision):
    source: Source | None
    """Why it got these arms. Null for a decision that the first release logged."""
    version: int | None
    """Of the model or the allocation that it was drawn from."""
    exclude: list[str]
    """The active arms that the request excluded, or that had reached `max_pending`."""
    context: dict[str, Any] | None
    deadline: datetime | None
    rewards: list[LoggedReward]
    pending: list[str]
    """The arms that have no reward yet."""


class DecisionPage(Answer):
    items: list[LoggedDecision]
    next_cursor: Cursor


class SubjectHashes(Answer):
    hashes: list[str]
    """As in the export's column `subject`, in the order of the request."""


class PruneReceipt(Answer):
    decisions: int
    imported: int
    idempotency_keys: int
    """With the ids of events and of local decisions."""
    subjects: int
    done: bool
    """False if there is more to prune: repeat the request."""
