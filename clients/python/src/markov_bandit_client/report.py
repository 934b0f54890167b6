"""The report's fields, as plain dictionaries: a newer server may add more."""

from typing import Literal, NotRequired, TypedDict

Status = Literal["running", "paused", "frozen"]


class ArmReport(TypedDict):
    name: str
    status: Literal["active", "retired"]
    plays: int
    observations: int
    effective_observations: float
    skipped: int
    pending: int
    mean: float | None
    lifetime_mean: float | None
    upper_bound: float | None
    interval: list[float] | None
    state_counts: NotRequired[list[int] | None]
    transition_counts: NotRequired[list[list[int]] | None]


class Lift(TypedDict):
    estimate: float | None
    interval: list[float] | None
    relative: float | None


class Report(TypedDict):
    key: str
    status: Status
    round: int
    leaders: list[str]
    expected_loss: float | None
    total_reward: float
    pending: int
    late: int
    defaulted: int
    lift: Lift | None
    warnings: list[str]
    arms: list[ArmReport]
