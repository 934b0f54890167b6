"""Answers about an experiment's settings."""

from datetime import datetime
from typing import Any, Literal

from service.api.responses.base import Answer, Cursor
from service.experiments.records import ChangeKind
from service.experiments.schemas.definition import Holdout, RewardWindow
from service.experiments.schemas.models import Goal, ModelSpec
from service.experiments.schemas.policies import PolicySpec
from service.experiments.schemas.requests import Status


class Experiment(Answer):
    key: str
    arms: list[str]
    """Every arm, in the order of creation."""
    retired_arms: list[str]
    plays: int
    model: ModelSpec
    goal: Goal
    policy: PolicySpec
    reward_window: RewardWindow | None
    half_life_rounds: float | None
    holdout: Holdout | None
    sticky_seconds: float | None
    unit: Literal["decision", "subject"]
    slots: Literal["learn"] | list[float] | None
    min_share: float | None
    max_share: float | None
    max_pending: int | dict[str, int] | None
    propensities: bool
    arm_features: dict[str, dict[str, Any]] | None
    bulk_evaluation: bool
    description: str | None
    status: Status
    round: int
    """Decisions so far."""
    created_at: datetime
    warnings: list[str]
    """About the model. The report adds those about the data."""


class ExperimentPage(Answer):
    items: list[Experiment]
    next_cursor: Cursor


class HistoryReceipt(Answer):
    imported: int


class ForgetReceipt(Answer):
    forgotten: int
    """The distinct subjects named, whether or not anything was stored of them."""


class Change(Answer):
    round: int
    """The decisions that were made before it."""
    at: datetime
    kind: ChangeKind
    arms: list[str] | None
    """Those that were added, retired or restored."""
    before: Any
    after: Any
    """For the other kinds, the setting as it was and as it became."""


class ChangePage(Answer):
    items: list[Change]
    next_cursor: Cursor
