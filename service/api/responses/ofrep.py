"""Answers in the OpenFeature Remote Evaluation Protocol, whose names they keep."""

from typing import Any, Literal

from pydantic import Field

from service.api.responses.base import Answer
from service.experiments.enrolment import Reason

ErrorCode = Literal[
    "PARSE_ERROR", "TARGETING_KEY_MISSING", "INVALID_CONTEXT", "FLAG_NOT_FOUND", "GENERAL"
]


class RankedArms(Answer):
    arms: list[str]
    payloads: list[Any] | None = None


class FlagMetadata(Answer):
    decision_id: str
    round: int | None = None
    """Left out where the decision has none to show."""
    holdout: bool
    enrolled: bool
    reason: Reason | None = None
    """Why it is not enrolled."""


class Flag(Answer):
    key: str
    reason: Literal["SPLIT", "TARGETING_MATCH", "STATIC"]
    """Enrolled; by an override; or shipped, or outside the audience or the traffic."""
    value: str | RankedArms | Any
    """The arm's payload, or else its name. With `plays` above 1: `arms`, and any `payloads`."""
    variant: str
    """The first arm's name."""
    metadata: FlagMetadata


class PausedFlag(Answer):
    """It has no value, so the SDK serves the caller's default."""

    key: str
    reason: Literal["DISABLED"]
    variant: Literal["default"]


class EvaluationFailure(Answer):
    error_code: ErrorCode = Field(alias="errorCode")
    error_details: str = Field(alias="errorDetails")


class FlagFailure(EvaluationFailure):
    key: str


class Flags(Answer):
    flags: list[Flag | PausedFlag | FlagFailure]
