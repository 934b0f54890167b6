"""What a user says to a running experiment."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StringConstraints

from service.experiments.schemas.definition import Description
from service.experiments.schemas.fields import (
    MAX_ARMS,
    MAX_BATCH_DECISIONS,
    MAX_HISTORY,
    MAX_REWARDS,
    MAX_SECONDS,
    Name,
    Names,
    Schema,
    Value,
)
from service.experiments.schemas.policies import PolicySpec

Status = Literal["running", "paused", "frozen"]
ArmStatus = Literal["active", "retired"]
_Excluded = Annotated[
    list[Name], Field(max_length=MAX_ARMS, description="Arms that must not be chosen.")
]


def _example(example: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [example]})


class ExperimentChanges(Schema):
    model_config = _example({"status": "paused"})
    status: Status | None = None
    description: Description | None = Field(default=None, description="`null` removes it.")
    policy: PolicySpec | None = None


class NewArms(Schema):
    model_config = _example({"names": ["ch36"]})
    names: Names


class ArmChanges(Schema):
    model_config = _example({"names": ["ch6"], "status": "retired"})
    names: Names
    status: ArmStatus


class DecisionRequest(Schema):
    model_config = _example({"exclude": ["ch6"], "subject": "device-17"})
    exclude: _Excluded | None = None
    subject: Name | None = Field(
        default=None, description="Your name for a visitor or device. Only a hash is stored."
    )


class BatchRequest(Schema):
    model_config = _example({"count": 100})
    count: int = Field(ge=1, le=MAX_BATCH_DECISIONS)
    exclude: _Excluded | None = None


class ReportedReward(Schema):
    """One play's `state` (Markov) or `value` (other families), or that it was `skipped`."""

    decision_id: Annotated[str, StringConstraints(max_length=200)]
    arm: Name
    state: Name | None = None
    value: Value | None = None
    skipped: bool = False


class RewardsRequest(Schema):
    model_config = _example(
        {"rewards": [{"decision_id": "5f0c1d2e3a4b-41-9c2e1", "arm": "ch1", "state": "good"}]}
    )
    rewards: list[ReportedReward] = Field(max_length=MAX_REWARDS)


class PastObservation(Schema):
    arm: Name
    state: Name | None = None
    value: Value | None = None
    previous_state: Name | None = Field(
        default=None,
        description="The state before this one, to join a log sent in parts. `null` marks a gap.",
    )


class HistoryRequest(Schema):
    model_config = _example(
        {"observations": [{"arm": "ch1", "state": "good"}, {"arm": "ch1", "state": "bad"}]}
    )
    observations: list[PastObservation] = Field(max_length=MAX_HISTORY)


class PruneRequest(Schema):
    model_config = _example({"older_than_seconds": 2_592_000})
    older_than_seconds: float = Field(ge=0, le=MAX_SECONDS)
