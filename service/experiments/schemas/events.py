"""What a user says about subjects."""

from typing import Annotated

from pydantic import AwareDatetime, Field

from service.experiments.schemas.columns import Columns, columns_of
from service.experiments.schemas.fields import MAX_REWARDS, Name, Schema, Value, example


class Event(Schema):
    id: Name = Field(description="Your own name for it. Each counts once.")
    subject: Name
    name: Name | None = Field(default=None, description="What a metric reads, if not the reward.")
    value: Value = Field(default=1.0, description="Negative for a refund.")
    at: Annotated[AwareDatetime, Field(strict=False)] | None = Field(
        default=None, description="When it happened, with a time zone. By default, now."
    )


class EventsRequest(Schema):
    model_config = example({"events": [{"id": "order-17", "subject": "u1", "value": 49.9}]})
    events: Annotated[Columns, columns_of(Event, MAX_REWARDS)]


class ForgetRequest(Schema):
    model_config = example({"subjects": ["u1"]})
    subjects: list[Name] = Field(max_length=MAX_REWARDS)
