"""Answers to decisions and rewards."""

from datetime import datetime
from typing import Any

from pydantic import Field

from service.api.responses.base import Answer
from service.experiments.enrolment import Reason


class Decision(Answer):
    id: str = Field(examples=["5f0c1d2e3a4b-41-9c2e1"])
    round: int | None = Field(examples=[41])
    """Null if it is not enrolled, and perhaps for a public key."""
    arms: list[str] = Field(examples=[["ch11", "ch1"]])
    """Best first."""
    explored: str | None = Field(examples=["ch1"])
    """The challenger, if it displaced a leader."""
    holdout: bool = Field(examples=[False])
    propensities: list[float] | None = Field(default=None, examples=[None])
    """For each slot, the probability with which that arm was put there. Null if unknown."""
    created_at: datetime
    enrolled: bool = Field(default=True, examples=[True])
    """If not, nothing is logged, and its rewards and events teach nothing."""
    reason: Reason | None = Field(default=None, examples=[None])
    """Why it is not enrolled."""
    payloads: list[Any] | None = Field(default=None, examples=[None])
    """One for each of `arms`, if the experiment has any."""


class DecisionBatch(Answer):
    items: list[Decision]


class EventReceipt(Answer):
    accepted: int = Field(examples=[1])
    duplicates: int = Field(examples=[0])
    ignored: int = Field(default=0, examples=[0])
    """Those of a decision or a subject that is not enrolled."""


class RewardReceipt(Answer):
    accepted: int = Field(examples=[1])
    duplicates: int = Field(examples=[0])
    ignored: int = Field(default=0, examples=[0])
    """Those of a decision or a subject that is not enrolled."""
    late: int = Field(examples=[0])
