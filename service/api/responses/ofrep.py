"""Answers in the OpenFeature Remote Evaluation Protocol, whose names they keep."""

from typing import Literal

from pydantic import Field

from service.api.responses.base import Answer

ErrorCode = Literal[
    "PARSE_ERROR", "TARGETING_KEY_MISSING", "INVALID_CONTEXT", "FLAG_NOT_FOUND", "GENERAL"
]


class RankedArms(Answer):
    arms: list[str]


class FlagMetadata(Answer):
    decision_id: str
    round: int
    holdout: bool


class Flag(Answer):
    key: str
    reason: Literal["SPLIT"]
    value: str | RankedArms
    """The arm's name; or with `plays` above 1, an object of all the arms."""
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
