"""Answers about an experiment's settings."""

from datetime import datetime

from service.api.responses.base import Answer, Cursor
from service.experiments.schemas.definition import Holdout, RewardWindow
from service.experiments.schemas.models import ModelSpec
from service.experiments.schemas.policies import PolicySpec
from service.experiments.schemas.requests import Status


class Experiment(Answer):
    key: str
    arms: list[str]
    """Every arm, in the order of creation."""
    retired_arms: list[str]
    plays: int
    model: ModelSpec
    policy: PolicySpec
    reward_window: RewardWindow | None
    half_life_rounds: float | None
    holdout: Holdout | None
    sticky_seconds: float | None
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
