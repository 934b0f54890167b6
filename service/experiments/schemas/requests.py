"""What a user says to a running experiment."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from service.experiments.schemas.columns import Columns, columns_of
from service.experiments.schemas.context import Features
from service.experiments.schemas.definition import ArmFeatures
from service.experiments.schemas.fields import (
    MAX_ARMS,
    MAX_BATCH_DECISIONS,
    MAX_REWARDS,
    MAX_SECONDS,
    Name,
    Names,
    Schema,
    Value,
    example,
)
from service.experiments.schemas.metrics import MAX_METRICS

ArmStatus = Literal["active", "retired"]
_Excluded = Annotated[
    list[Name], Field(max_length=MAX_ARMS, description="Arms that must not be chosen.")
]


class NewArms(Schema):
    model_config = example({"names": ["ch36"]})
    names: Names
    arm_features: ArmFeatures | None = None


class ArmChanges(Schema):
    model_config = example({"names": ["ch6"], "status": "retired"})
    names: Names
    status: ArmStatus


class DecisionRequest(Schema):
    model_config = example({"exclude": ["ch6"], "subject": "device-17"})
    exclude: _Excluded | None = None
    subject: Name | None = Field(
        default=None, description="Your name for a visitor or device. Only a hash is stored."
    )
    context: Features | None = None


class BatchRequest(Schema):
    """`count` decisions that are alike, or one for each of `requests`. `exclude` holds for all."""

    model_config = example({"count": 100})
    count: int | None = Field(default=None, ge=1, le=MAX_BATCH_DECISIONS)
    exclude: _Excluded | None = None
    context: Features | None = None
    requests: list[DecisionRequest] | None = Field(
        default=None, min_length=1, max_length=MAX_BATCH_DECISIONS
    )

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.count is None) == (self.requests is None):
            raise ValueError("give either `count` or `requests`")
        if self.requests is not None and self.context is not None:
            raise ValueError("with `requests`, put the `context` in each of them")
        return self


class ReportedReward(Schema):
    """One play's `state` (Markov) or `value` (other families), or that it was `skipped`."""

    decision_id: Annotated[str, StringConstraints(max_length=200)]
    arm: Name
    state: Name | None = None
    value: Value | None = None
    skipped: bool = False
    metrics: dict[Name, Value] | None = Field(
        default=None, max_length=MAX_METRICS, description="By name: with the reward, or alone."
    )


class RewardsRequest(Schema):
    model_config = example(
        {"rewards": [{"decision_id": "5f0c1d2e3a4b-41-9c2e1", "arm": "ch1", "state": "good"}]}
    )
    rewards: Annotated[Columns, columns_of(ReportedReward, MAX_REWARDS)]


class PruneRequest(Schema):
    model_config = example({"older_than_seconds": 2_592_000})
    older_than_seconds: float = Field(ge=0, le=MAX_SECONDS)
