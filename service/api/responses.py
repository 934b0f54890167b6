"""The shapes of answers, for the OpenAPI document. Tests hold the routes to them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from service.api.auth import Role
from service.experiments.schemas.definition import Holdout, RewardWindow
from service.experiments.schemas.models import ModelSpec
from service.experiments.schemas.policies import PolicySpec
from service.experiments.schemas.requests import ArmStatus, Status

Interval = Annotated[list[float], Field(min_length=2, max_length=2, examples=[[0.61, 0.78]])]
Cursor = Annotated[str | None, Field(description="Pass it as `cursor` for the next page.")]


class Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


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


class Decision(Answer):
    id: str = Field(examples=["5f0c1d2e3a4b-41-9c2e1"])
    round: int = Field(examples=[41])
    arms: list[str] = Field(examples=[["ch11", "ch1"]])
    """Best first."""
    explored: str | None = Field(examples=["ch1"])
    """The challenger, if it displaced a leader."""
    holdout: bool = Field(examples=[False])
    created_at: datetime


class DecisionBatch(Answer):
    items: list[Decision]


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


class RewardReceipt(Answer):
    accepted: int = Field(examples=[1])
    duplicates: int = Field(examples=[0])
    late: int = Field(examples=[0])


class HistoryReceipt(Answer):
    imported: int


class PruneReceipt(Answer):
    decisions: int
    imported: int
    idempotency_keys: int
    subjects: int
    done: bool
    """False if there is more to prune: repeat the request."""


class Lift(Answer):
    estimate: float | None
    """Reward per decision above the holdout's. Null until both groups have a reward."""
    interval: Interval | None
    relative: float | None
    """The estimate as a share of the holdout's reward, if that is positive."""


class ArmReport(Answer):
    name: str
    status: ArmStatus
    plays: int
    """Issued or imported."""
    observations: int
    """Plays learned from."""
    effective_observations: float
    """What the observations weigh after forgetting."""
    skipped: int
    pending: int
    mean: float | None
    """The sample mean that the policy uses, weighted if evidence fades."""
    lifetime_mean: float | None
    upper_bound: float | None
    interval: Interval | None
    """For the stationary mean, at 95%, allowing for correlation and repeated looks."""
    state_counts: list[int] | None
    transition_counts: list[list[int]] | None
    """Between consecutive observations, in the order of the model's states."""


class Report(Answer):
    key: str
    status: Status
    round: int
    leaders: list[str]
    """The arms to pick if exploring stopped now."""
    expected_loss: float | None
    """Per round, of stopping on the leaders."""
    total_reward: float
    lift: Lift | None
    pending: int
    late: int
    defaulted: int
    warnings: list[str]
    arms: list[ArmReport]


class ArmTransitions(Answer):
    name: str
    adjacent_transition_counts: list[list[int]] | None
    """Between consecutive plays that were both observed."""
    model_transitions: list[list[float]] | None
    """The family's member at the arm's mean."""


class TimelinePoint(Answer):
    round: int
    at: datetime


class TimelineArm(Answer):
    name: str
    plays: list[int]
    """So far, at each point."""
    means: list[float | None]


class Timeline(Answer):
    points: list[TimelinePoint]
    arms: list[TimelineArm]


class Caller(Answer):
    role: Role


class Health(Answer):
    status: Literal["ok"]
