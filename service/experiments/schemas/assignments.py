"""Decisions that clients made and now report."""

from typing import Annotated

from pydantic import AwareDatetime, Field

from service.experiments.schemas.columns import Columns, columns_of
from service.experiments.schemas.context import Features
from service.experiments.schemas.fields import MAX_ARMS, Name, Schema, example

MAX_ASSIGNMENTS = 10_000


class Assignment(Schema):
    id: Name = Field(description="Your own name for it, which its rewards give as `decision_id`.")
    version: int = Field(ge=0, lt=2**63, description="Of the allocation that it was drawn from.")
    arms: list[Name] = Field(max_length=MAX_ARMS, description="By slot.")
    subject: Name | None = None
    exclude: Annotated[list[Name], Field(max_length=MAX_ARMS)] | None = None
    holdout: bool | None = None
    at: Annotated[AwareDatetime, Field(strict=False)] | None = Field(
        default=None, description="When it was made, with a time zone. By default, now."
    )
    context: Features | None = None
    enrolment: int | None = Field(
        default=None,
        ge=0,
        lt=2**31,
        description="With the `unit` subject, the number that was hashed with it for the draw. "
        "Each number counts once. Leave it out if you draw at random.",
    )
    promised: bool = Field(
        default=False,
        description="A return on the arms that `sticky_seconds` kept. Name the current `version`.",
    )


class AssignmentsRequest(Schema):
    model_config = example(
        {"assignments": [{"id": "web-3-81", "version": 1767605400000, "arms": ["ch1"]}]}
    )
    assignments: Annotated[Columns, columns_of(Assignment, MAX_ASSIGNMENTS)]
