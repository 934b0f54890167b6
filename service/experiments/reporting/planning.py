"""How long an experiment will take, asked before it exists."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from service.core.analysis.forecast import plan
from service.core.errors import InvalidModel
from service.experiments.refusals import invalid
from service.experiments.schemas.fields import MAX_ARMS, MAX_REWARD, Reward, Schema, example


class PlanRequest(Schema):
    model_config = example({"rate": 0.05, "lift": 0.1, "per_day": 20_000})

    rate: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="Today's share of rewards that are 1, where the others are 0."
    )
    mean: Reward | None = Field(None, description="Today's mean reward, in place of `rate`.")
    sd: Annotated[float, Field(ge=1e-12, le=MAX_REWARD)] | None = Field(
        None, description="With `mean`: one reward's standard deviation, zeros included."
    )
    lift: float = Field(
        gt=-1, le=1000, description="By what share one arm differs from the others: 0.1 is 10%."
    )
    arms: int = Field(2, ge=2, le=MAX_ARMS)
    per_day: Annotated[float, Field(ge=1e-3)] | None = Field(None, description="Decisions a day.")

    @model_validator(mode="after")
    def _is_one_question(self) -> Self:
        if not (self.rate is None) == (self.mean is not None) == (self.sd is not None):
            raise ValueError("give either rate, or both mean and sd")
        if not self.lift or self.mean == 0:
            raise ValueError("the arms would not differ: lift and mean must not be 0")
        if self.rate is not None and self.rate * (1 + self.lift) >= 1:
            raise ValueError("rate × (1 + lift) must be below 1; a lift of 10% is written 0.1")
        return self


def answer_plan(request: PlanRequest) -> dict[str, Any]:
    try:
        decisions = plan(
            request.rate or request.mean or 0.0, request.lift, request.sd, request.arms
        )
    except InvalidModel as error:
        raise invalid("#/lift", str(error)) from error
    return {"decisions": decisions, "days": request.per_day and decisions / request.per_day}
