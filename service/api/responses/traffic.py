"""Answers to decisions and rewards."""

from datetime import datetime

from pydantic import Field

from service.api.responses.base import Answer


class Decision(Answer):
    id: str = Field(examples=["5f0c1d2e3a4b-41-9c2e1"])
    round: int = Field(examples=[41])
    arms: list[str] = Field(examples=[["ch11", "ch1"]])
    """Best first."""
    explored: str | None = Field(examples=["ch1"])
    """The challenger, if it displaced a leader."""
    holdout: bool = Field(examples=[False])
    propensities: list[float] | None = Field(default=None, examples=[None])
    """For each slot, the probability with which that arm was put there. Null if unknown."""
    created_at: datetime


class DecisionBatch(Answer):
    items: list[Decision]


class EventReceipt(Answer):
    accepted: int = Field(examples=[1])
    duplicates: int = Field(examples=[0])


class RewardReceipt(Answer):
    accepted: int = Field(examples=[1])
    duplicates: int = Field(examples=[0])
    late: int = Field(examples=[0])
