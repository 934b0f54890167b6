"""Answers about the log."""

from datetime import datetime
from typing import Literal

from service.api.responses.base import Answer, Cursor
from service.api.responses.traffic import Decision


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
    deadline: datetime | None
    rewards: list[LoggedReward]
    pending: list[str]
    """The arms that have no reward yet."""


class DecisionPage(Answer):
    items: list[LoggedDecision]
    next_cursor: Cursor


class PruneReceipt(Answer):
    decisions: int
    imported: int
    idempotency_keys: int
    subjects: int
    done: bool
    """False if there is more to prune: repeat the request."""
