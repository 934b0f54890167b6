"""What was observed before an experiment began."""

from typing import Self

from pydantic import Field, model_validator

from service.experiments.schemas.context import Features
from service.experiments.schemas.fields import MAX_ARMS, MAX_HISTORY, Name, Schema, Value, example
from service.experiments.schemas.metrics import MAX_METRICS


class PastObservation(Schema):
    arm: Name
    state: Name | None = None
    value: Value | None = None
    previous_state: Name | None = Field(
        default=None,
        description="The state before this one, to join a log sent in parts. `null` marks a gap.",
    )
    context: Features | None = Field(default=None, description="What was known before the play.")
    metrics: dict[Name, Value] | None = Field(
        default=None, max_length=MAX_METRICS, description="By name. They teach what an arm costs."
    )


class PastTotal(Schema):
    arm: Name
    plays: int = Field(ge=0)
    total: int = Field(ge=0, description="How many of the plays earned 1.")

    @model_validator(mode="after")
    def _within_plays(self) -> Self:
        if self.total > self.plays:
            raise ValueError("`total` counts the plays that earned 1, so it is at most `plays`")
        return self


class HistoryRequest(Schema):
    model_config = example(
        {"observations": [{"arm": "ch1", "state": "good"}, {"arm": "ch1", "state": "bad"}]}
    )
    observations: list[PastObservation] = Field(default_factory=list, max_length=MAX_HISTORY)
    totals: list[PastTotal] = Field(
        default_factory=list,
        max_length=MAX_ARMS,
        exclude_if=lambda totals: not totals,  # Stored fingerprints of requests have none.
        description="For `bernoulli`: each arm's plays and successes, in no known order.",
    )

    @property
    def plays(self) -> int:
        return len(self.observations) + sum(total.plays for total in self.totals)

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("give `observations` or `totals`")
        if self.plays > MAX_HISTORY:
            raise ValueError(
                f"a request may hold {MAX_HISTORY:,} plays, and this has {self.plays:,}; "
                "send them in parts, as `markov-bandit import --totals` does"
            )
        return self

    def meaning(self) -> str:
        """A null `previous_state` means a gap, so it differs from leaving the field out."""
        gaps = [
            index
            for index, each in enumerate(self.observations)
            if each.previous_state is None and "previous_state" in each.model_fields_set
        ]
        return f"{super().meaning()} {gaps}"
