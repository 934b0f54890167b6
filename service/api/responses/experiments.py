"""Answers about an experiment's settings."""

from datetime import datetime
from typing import Any

from pydantic import ConfigDict, Field

from service.api.responses.base import Answer, Cursor
from service.experiments.commands.managing import CHANGE_KINDS
from service.experiments.schemas.definition import Definition, Status
from service.experiments.schemas.policies import PolicySpec


class Experiment(Definition):
    """The live definition, in which `arms` includes the retired ones, and the present state."""

    model_config = ConfigDict(
        extra="ignore",
        strict=False,
        use_attribute_docstrings=True,
        json_schema_extra=None,
        json_schema_serialization_defaults_required=True,
    )

    policy: PolicySpec
    retired_arms: list[str]
    retired_for: dict[str, str]
    """By arm, the reason of the guardrail that retired it."""
    status: Status
    winners: list[str] | None
    """The arms that are shipped."""
    round: int
    """Decisions so far."""
    created_at: datetime
    warnings: list[str]
    """About the model. The report adds those about the data."""


class HistoryReceipt(Answer):
    imported: int


class ForgetReceipt(Answer):
    forgotten: int
    """The distinct subjects named, whether or not anything was stored of them."""


class Change(Answer):
    round: int
    """The decisions that were made before it."""
    at: datetime
    kind: str = Field(json_schema_extra={"enum": [*CHANGE_KINDS]})
    by: str | None
    """The name of the key that made it, or `markov-bandit` for a guardrail."""
    arms: list[str] | None
    """Those that were added, retired or restored, or that a freeze or a shipment serves."""
    reason: str | None
    """Why a guardrail retired them."""
    before: Any
    after: Any
    """For the other kinds, the setting as it was and as it became."""


class ChangePage(Answer):
    items: list[Change]
    next_cursor: Cursor
