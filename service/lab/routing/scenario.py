"""A routing scenario: upstreams, the traffic that they get, and how they misbehave."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from service.experiments.schemas.fields import MAX_ARMS, Name, Schema
from service.lab.errors import BadInput
from service.lab.explain import explain

MAX_REQUESTS = 10_000_000

Seconds = Annotated[float, Field(ge=1e-6, le=1e7)]
Share = Annotated[float, Field(ge=0, le=1)]


class Upstream(Schema):
    """A request takes `median_seconds` when alone, and twice that behind `capacity` others."""

    name: Name | None = None
    median_seconds: Seconds
    capacity: float = Field(ge=1, le=1e9)


class Outages(Schema):
    """Each upstream goes down after an exponential wait. It then refuses requests, or hangs."""

    mean_wait_seconds: Seconds = 300
    shortest_seconds: Seconds = 15
    longest_seconds: Seconds = 60
    hanging_share: Share = 0.5

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.shortest_seconds > self.longest_seconds:
            raise ValueError("shortest_seconds must not exceed longest_seconds")
        return self


class RoutingScenario(Schema):
    """Times vary by a lognormal factor with `sigma`, and `slow_share` of them by a Pareto one too.

    A request fails at `timeout_seconds`, and a failure costs that much however soon it comes.
    An upstream with `refuses_at` times its capacity in flight refuses in `refusal_seconds`.
    """

    kind: Literal["routing"] = "routing"
    description: str = ""
    upstreams: list[Upstream] = Field(min_length=2, max_length=MAX_ARMS)
    requests_per_second: float = Field(ge=1e-3, le=1e6)
    seconds: Seconds = 600
    runs: int = Field(default=6, ge=1)
    policies: Annotated[list[dict[str, Any] | str], Field(min_length=1)] | None = None
    sigma: float = Field(default=0.6, ge=0, le=10)
    slow_share: Share = 0.02
    slow_shape: float = Field(default=1.5, ge=0.1, le=1e3)
    timeout_seconds: Seconds = 10
    refuses_at: float = Field(default=4, gt=0, le=1e9)
    refusal_seconds: Seconds = 0.02
    outages: Outages | None = Outages()

    @property
    def requests(self) -> int:
        return max(1, round(self.requests_per_second * self.seconds))

    @property
    def names(self) -> list[str]:
        return [each.name or f"upstream-{n}" for n, each in enumerate(self.upstreams, 1)]


def read_scenario(document: Mapping[str, Any], requests: int | None = None) -> RoutingScenario:
    """Checks a scenario's document. `requests` replaces its length."""
    try:
        scenario = RoutingScenario.model_validate(document)
    except ValidationError as error:
        raise BadInput(explain(error, document)) from None
    if not 1 <= (scenario.requests if requests is None else requests) <= MAX_REQUESTS:
        raise BadInput(f"a run has from 1 to {MAX_REQUESTS:,} requests, each of which is a round")
    if requests is not None:
        scenario = scenario.model_copy(update={"seconds": requests / scenario.requests_per_second})
    if (outages := scenario.outages) is not None:
        cycle = outages.mean_wait_seconds + outages.shortest_seconds
        if len(scenario.upstreams) * scenario.seconds / cycle > MAX_REQUESTS:
            raise BadInput(f"outages: a run has at most {MAX_REQUESTS:,}; make them rarer")
    return scenario
