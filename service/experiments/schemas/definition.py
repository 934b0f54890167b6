"""What a user says to create or change an experiment.

A field of `Adjustable` can be set by PATCH and PUT, is stored, shown and recorded when it changes,
all with no further code. `conflicts` refuses fields that do not fit together.
"""

import json
from dataclasses import replace
from typing import Annotated, Any, Literal

import orjson
from pydantic import AfterValidator, Field, StringConstraints

from service.core.model import Model, Slots
from service.experiments.outcomes import Outcomes
from service.experiments.schemas.context import MAX_FEATURE_NAME, MAX_FEATURES, Features
from service.experiments.schemas.fields import (
    MAX_ARMS,
    MAX_STATES,
    TEXT_PATTERN,
    Key,
    Name,
    Names,
    NameText,
    Schema,
    Seconds,
    Value,
    example,
    is_unset,
)
from service.experiments.schemas.metrics import Covariate, Metrics, Segments
from service.experiments.schemas.models import Goal, ModelSpec, State, Transitions
from service.experiments.schemas.policies import PolicySpec

MAX_OVERRIDES = 1_000
MAX_AUDIENCE_VALUES = 1_000
MAX_PAYLOAD_BYTES = 65_536
MAX_PAYLOAD_DEPTH = 64

Status = Literal["running", "paused", "frozen", "shipped"]


def _checked_payload(payload: Any) -> Any:
    level = [payload]
    for _ in range(MAX_PAYLOAD_DEPTH + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        level = [x for each in containers for x in (each.values() if type(each) is dict else each)]
    if containers:
        raise ValueError(f"a payload may be nested {MAX_PAYLOAD_DEPTH} deep")
    try:
        json.dumps(payload, allow_nan=False)  # orjson would write null for NaN.
        size = len(orjson.dumps(payload))
    except (TypeError, ValueError):
        raise ValueError("a payload is JSON, with finite numbers of up to 64 bits") from None
    if size > MAX_PAYLOAD_BYTES:
        raise ValueError(f"a payload may take {MAX_PAYLOAD_BYTES:,} bytes as JSON")
    return payload


_BY_ARM = Field(max_length=MAX_ARMS)
_MinShare = Annotated[float, Field(ge=0, le=1)]
_MaxShare = Annotated[float, Field(gt=0, le=1)]
_Pending = Annotated[int, Field(ge=1, le=10**9)]
_Payload = Annotated[Any, AfterValidator(_checked_payload)]
_FeatureName = Annotated[str, StringConstraints(max_length=MAX_FEATURE_NAME)]
_Listed = Annotated[
    list[str | bool | Annotated[int, Field(gt=-(2**63), lt=2**63)] | float | None],
    Field(min_length=1, max_length=MAX_AUDIENCE_VALUES),
]
_HoldoutShare = Annotated[float, Field(gt=0, lt=1)]
_SlotWeights = Annotated[
    list[Annotated[float, Field(ge=1e-6, le=1e6)]], Field(min_length=1, max_length=MAX_ARMS)
]
ArmFeatures = Annotated[
    dict[str, Features], Field(max_length=MAX_ARMS, description="By arm, for `contextual`.")
]

BY_ARM = ("min_share", "max_share", "max_pending", "payloads", "arm_features")
"""The fields that can be an object with an entry for each arm."""


class RewardWindow(Schema):
    """A play with no reward after `seconds` gets this `state` or `value`."""

    seconds: Seconds
    state: Name | None = None
    value: Value | None = None
    learn_early: bool = Field(
        default=False,
        exclude_if=is_unset,
        description="Learn each reward on arrival. For clients that report every play.",
    )


class Holdout(Schema):
    """A baseline: this share of decisions gets `arms`, or uniform ones if they are left out."""

    share: _HoldoutShare
    arms: Names | None = None


class Structure(Schema):
    """The fields that give stored rewards their meaning, and so stay as they were created.

    Arms can be added, and `ExperimentChanges` names the parts of other fields that can change.
    """

    key: Key
    arms: Annotated[Names, Field(description="At least two, when the experiment is created.")]
    plays: int = Field(default=1, ge=1, le=MAX_ARMS, description="Arms in each decision (M).")
    model: ModelSpec
    goal: Goal = Field(default="maximize", description="`minimize` when values are costs.")
    reward_window: RewardWindow | None = None
    half_life_rounds: float | None = Field(
        default=None, ge=1, le=1e15, description="Evidence this many rounds old counts for half."
    )
    holdout: Holdout | None = None
    unit: Literal["decision", "subject"] = Field(
        default="decision", description="With `subject`, rewards are the sums of events."
    )
    slots: Literal["learn"] | _SlotWeights | None = Field(
        default=None, description="How much each slot of a decision is seen."
    )
    propensities: bool = Field(default=False, description="Has `thompson` log probabilities.")
    arm_features: ArmFeatures | None = None
    bulk_evaluation: bool = Field(
        default=False, description="OpenFeature's bulk route may enrol subjects in it."
    )
    segments: Segments | None = None
    covariate: Covariate | None = None


class Adjustable(Schema):
    """The fields that can be set at any time."""

    description: Annotated[
        str | None, StringConstraints(max_length=10_000, pattern=TEXT_PATTERN)
    ] = None
    policy: PolicySpec | None = Field(
        default=None, description="`round_robin_klucb` where it can run, and else `thompson`."
    )
    tolerance: float = Field(
        default=0.01, gt=0, lt=1, description="The share of the reward that `close` may cost."
    )
    control: Name | None = Field(
        default=None,
        description="The arm that others are compared with: by default the holdout's or the first.",
    )
    metrics: Metrics | None = None
    sticky_seconds: Seconds | None = Field(
        default=None, description="For this long, one `subject` gets the same arms."
    )
    min_share: _MinShare | Annotated[dict[str, _MinShare], _BY_ARM] | None = Field(
        default=None, description="An arm's least probability of being played. One, or by arm."
    )
    max_share: _MaxShare | Annotated[dict[str, _MaxShare], _BY_ARM] | None = Field(
        default=None, description="An arm's highest probability of being played. One, or by arm."
    )
    max_pending: _Pending | Annotated[dict[str, _Pending], _BY_ARM] | None = Field(
        default=None,
        description="An arm with this many unanswered plays is unavailable. One, or by arm.",
    )
    traffic: float = Field(
        default=1.0, ge=0, le=1, description="The share that is enrolled. Others get the control."
    )
    audience: dict[_FeatureName, _Listed] | None = Field(
        default=None,
        max_length=MAX_FEATURES,
        description="Enrols only where each of these context features has a listed value.",
    )
    overrides: dict[NameText, Name] | None = Field(
        default=None,
        max_length=MAX_OVERRIDES,
        description="By subject, the arm that it gets. These subjects are not enrolled.",
    )
    payloads: dict[str, _Payload] | None = Field(
        default=None, max_length=MAX_ARMS, description="By arm, any JSON to send with decisions."
    )


class Definition(Adjustable, Structure):
    model_config = example(
        {
            "key": "uplinks",
            "arms": ["ch1", "ch6", "ch11"],
            "plays": 2,
            "model": {
                "family": "markov",
                "states": [{"name": "bad", "reward": 0}, {"name": "good", "reward": 1}],
                "transitions": [[0.95, 0.05], [0.05, 0.95]],
            },
        }
    )

    @property
    def learns_early(self) -> bool:
        """Whether a reward is learned when it arrives, and not when its window closes."""
        return self.reward_window is None or self.reward_window.learn_early

    @property
    def window_seconds(self) -> float | None:
        return None if self.reward_window is None else self.reward_window.seconds

    @property
    def holdout_arms(self) -> list[str]:
        return (self.holdout.arms or []) if self.holdout else []

    def build_model(self) -> Model:
        """This can be slow. Raises InvalidModel."""
        slots: Slots = self.slots if not isinstance(self.slots, list) else None
        if isinstance(self.slots, list):
            slots = tuple(weight / self.slots[0] for weight in self.slots)
        return replace(self.model.build(self.goal), slots=slots)

    def default_outcome(self) -> tuple[int, float] | None:
        window = self.reward_window
        return None if window is None else Outcomes(self.model).read(window.state, window.value)


class WindowChange(Schema):
    seconds: Seconds = Field(description="For later plays.")


class HoldoutChange(Schema):
    share: _HoldoutShare


class ModelChange(Schema):
    """`family` and `states` cannot change. They are taken so that `fit`'s model can be sent."""

    family: Literal["markov"] = "markov"
    states: list[State] = Field(default=[], max_length=MAX_STATES)
    transitions: Transitions | None = Field(description="With `null`, they are learned.")


class ExperimentChanges(Adjustable):
    """Fields left out stay. `null` removes an optional one, other than the policy.

    `metrics` are merged by name and field. Any other object replaces the one that was there.
    """

    model_config = example({"status": "paused"})
    status: Status | None = None
    winners: Names | None = Field(
        default=None, description="With the status `shipped`. By default, the leaders."
    )
    reward_window: WindowChange | None = None
    holdout: HoldoutChange | None = None
    model: ModelChange | None = None


ADJUSTABLE_PARTS = {"reward_window": "seconds", "holdout": "share", "model": "transitions"}
"""The part that can change, in each field of `Structure` that has one."""
