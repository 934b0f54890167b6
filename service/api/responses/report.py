"""Answers about what was learned."""

from datetime import datetime

from service.api.responses.base import Answer, Interval
from service.experiments.schemas.requests import ArmStatus, Status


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
