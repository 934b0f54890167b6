"""The further numbers that an experiment watches, and the features that it splits them by."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import ConfigDict, Field

from service.core.statistics.segment_values import MOST_VALUES
from service.experiments.metric_families import FAMILIES, MetricFamily
from service.experiments.schemas.fields import MAX_REWARD, Distinct, Name, Schema
from service.experiments.schemas.models import Goal

REWARD = "reward"
MAX_METRICS = 20
MAX_SEGMENT_FEATURES = 5
MAX_BREAKDOWN = 20_000
"""Of arms × metrics × segments, counting the reward as a metric and everyone as a segment."""

ADJUSTABLE = ("guardrail", "on_breach", "price", "budget", "public")
"""The fields of a metric that may change once it exists."""

Fault = tuple[str, str]
"""A JSON pointer, and what is wrong there."""

if TYPE_CHECKING:
    FamilyName = str
else:
    FamilyName = Literal[*FAMILIES]

Covariate = Annotated[
    Name, Field(description="A numeric context feature from before the decision (CUPED).")
]


class MetricSpec(Schema):
    model_config = ConfigDict(serialize_by_alias=True)

    family: FamilyName = Field(
        default="amount", description="`bernoulli` counts whether there was any."
    )
    goal: Goal | None = None
    source: Name | None = Field(
        default=None, alias="from", description="The name that it reads: its own, or `reward`."
    )
    per: Literal["unit", "report"] = Field(
        default="unit",
        description="`unit`: the sum for each play or subject, where silence is 0. "
        "`report`: the mean of the values sent.",
    )
    cap: float | None = Field(default=None, gt=0, le=MAX_REWARD)
    covariate: Covariate | None = None
    guardrail: float | None = Field(
        default=None,
        ge=0,
        le=1000,
        description="The most harm allowed, as a share of the control's mean.",
    )
    on_breach: Literal["retire", "warn"] = "retire"
    price: float | None = Field(
        default=None,
        ge=0,
        le=MAX_REWARD,
        description="The policy maximises the reward less this times the metric.",
    )
    budget: float | None = Field(
        default=None,
        gt=0,
        le=MAX_REWARD,
        description="The most that it may average in a decision.",
    )
    public: bool = Field(
        default=False, description="Lets a public key report it although it is guarded or priced."
    )

    @property
    def kind(self) -> MetricFamily:
        return FAMILIES[self.family]

    @property
    def is_priced(self) -> bool:
        return self.price is not None or self.budget is not None

    @property
    def is_open_to_public(self) -> bool:
        return self.public or not (self.is_priced or self.guardrail is not None)


Metrics = Annotated[
    dict[Name, MetricSpec],
    Field(max_length=MAX_METRICS, description="Further numbers to compare arms on, by name."),
]
Segments = Annotated[
    list[Name],
    Field(max_length=MAX_SEGMENT_FEATURES, description="Context features to split results by."),
    Distinct,
]


def priced_metric(metrics: Mapping[str, MetricSpec] | None) -> tuple[str, MetricSpec] | None:
    return next((entry for entry in (metrics or {}).items() if entry[1].is_priced), None)


def metric_faults(
    metrics: Mapping[str, MetricSpec] | None, segments: Sequence[str] | None, arms: int
) -> Iterator[Fault]:
    """Whether the policy can take a price is the policy's to say."""
    metrics, segments = metrics or {}, segments or ()
    for name, metric in metrics.items():
        for field, detail in _own_faults(name, metric):
            yield _pointer(name, field), detail
    priced = [name for name, metric in metrics.items() if metric.is_priced]
    for name in priced[1:]:
        detail = f"only one metric may have a price or budget, and {priced[0]!r} has one"
        yield _pointer(name), f"{detail}; report the two costs under one name"
    size = arms * (1 + len(metrics)) * (1 + (1 + MOST_VALUES) * len(segments))
    if size > MAX_BREAKDOWN:
        yield (
            "#/segments" if segments else "#/metrics",
            f"arms × (1 + metrics) × (1 + 21 × segments) is {size:,}, and may be at most "
            f"{MAX_BREAKDOWN:,}; use fewer arms, metrics or segments",
        )


def fixed_field_faults(
    before: Mapping[str, MetricSpec] | None, after: Mapping[str, MetricSpec] | None
) -> Iterator[Fault]:
    """What was counted follows from a metric's other fields, so those cannot change."""
    for name, old in (before or {}).items():
        if (new := (after or {}).get(name)) is None:
            yield _pointer(name), "a metric cannot be removed; set its guardrail or price to null"
            continue
        was, now = old.model_dump(), new.model_dump()
        for field in was:
            is_first_goal = field == "goal" and old.goal is None
            if was[field] != now[field] and field not in ADJUSTABLE and not is_first_goal:
                yield _pointer(name, field), f"{field} cannot change; add a metric under a new name"


def _own_faults(name: str, metric: MetricSpec) -> Iterator[Fault]:
    if name == REWARD:
        yield "", "the reward has this name; give the metric another, and `from: reward`"
    if metric.guardrail is not None and metric.goal is None:
        yield "guardrail", "guardrail needs a goal, to say which way is harm: minimize or maximize"
    if metric.guardrail is not None and metric.goal == "maximize" and metric.guardrail >= 1:
        yield "guardrail", "under the goal maximize, guardrail is a share below 1, such as 0.05"
    if metric.is_priced:
        field = "budget" if metric.price is None else "price"
        if metric.goal != "minimize":
            yield field, f"{field} is for a cost, so set goal to minimize"
        if metric.kind.scale == "real":
            yield field, f"{field} is for a cost from 0, so set family to amount"
        if metric.per == "report":
            yield field, f"{field} is for what a decision costs, so set per to unit"
    if metric.cap is not None and metric.family != "amount":
        yield "cap", f"cap needs the family amount, and this is {metric.family}"
    if metric.per == "report" and not metric.kind.sums:
        yield "per", f"the family {metric.family} is per unit; for a share of reports, use amount"
    if metric.per == "report" and metric.covariate is not None:
        yield "covariate", "covariate needs per: unit, and this is per: report"


def _pointer(name: str, field: str = "") -> str:
    escaped = name.replace("~", "~0").replace("/", "~1")
    return f"#/metrics/{escaped}/{field}".removesuffix("/")
