"""Answers about an experiment's settings."""

from datetime import datetime
from typing import Any, Literal

from service.api.responses.base import Answer, Cursor
from service.api.responses.report import Check, Verdict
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
    tolerance: float
    control: str | None
    status: Status
    round: int
    """Decisions so far."""
    created_at: datetime
    warnings: list[str]
    """About the model. The report adds those about the data."""


class ListedExperiment(Experiment):
    verdict: Verdict | None
    """As of a few seconds ago, or longer on a busy server. Null before the first decision."""
    checks: list[Check]
    last_decision_at: datetime | None


class ExperimentPage(Answer):
    items: list[ListedExperiment]
    next_cursor: Cursor
    total: int
    """Of those that match, on all pages."""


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
