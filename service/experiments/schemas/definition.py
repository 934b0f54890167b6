"""What a user says to create an experiment. `conflicts` refuses fields that do not fit together."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints

from service.core.model import Model, Slots
from service.core.policies.round_robin import default_delta
from service.experiments.outcomes import Outcomes
from service.experiments.schemas.context import Features
from service.experiments.schemas.fields import (
    MAX_ARMS,
    TEXT_PATTERN,
    Distinct,
    Key,
    Name,
    Names,
    Schema,
    Seconds,
    Value,
    is_unset,
)
from service.experiments.schemas.models import Goal, ModelSpec
from service.experiments.schemas.policies import PolicySpec, RoundRobinSpec, ThompsonSpec

Description = Annotated[str, StringConstraints(max_length=10_000, pattern=TEXT_PATTERN)]
MinShare = Annotated[
    float, Field(ge=0, le=1, description="The least probability that an arm is in a decision.")
]
MaxShare = Annotated[
    float, Field(gt=0, le=1, description="The most probability that an arm is in a decision.")
]
_Pending = Annotated[int, Field(ge=1, le=10**9)]
MaxPending = Annotated[
    _Pending | Annotated[dict[str, _Pending], Field(max_length=MAX_ARMS)],
    Field(description="An arm with this many unanswered plays is unavailable. One, or by arm."),
]
ArmFeatures = Annotated[
    dict[str, Features], Field(max_length=MAX_ARMS, description="By arm, for `contextual`.")
]
_SlotWeights = Annotated[
    list[Annotated[float, Field(ge=1e-6, le=1e6)]], Field(min_length=1, max_length=MAX_ARMS)
]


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
    """A control: this share of decisions gets `arms`, or uniform ones if they are left out."""

    share: float = Field(gt=0, lt=1)
    arms: Names | None = None


class Definition(Schema):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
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
            ]
        }
    )

    key: Key
    arms: Annotated[list[Name], Field(min_length=2, max_length=MAX_ARMS), Distinct]
    plays: int = Field(default=1, ge=1, le=MAX_ARMS, description="Arms in each decision (M).")
    model: ModelSpec
    goal: Goal = Field(default="maximize", description="`minimize` when values are costs.")
    policy: PolicySpec | None = Field(
        default=None, description="`round_robin_klucb` where it can run, and else `thompson`."
    )
    reward_window: RewardWindow | None = None
    half_life_rounds: float | None = Field(
        default=None, ge=1, le=1e15, description="Evidence this many rounds old counts for half."
    )
    holdout: Holdout | None = None
    sticky_seconds: Seconds | None = Field(
        default=None, description="For this long, one `subject` gets the same arms."
    )
    unit: Literal["decision", "subject"] = Field(
        default="decision", description="With `subject`, rewards are the sums of events."
    )
    slots: Literal["learn"] | _SlotWeights | None = Field(
        default=None, description="How much each slot of a decision is seen."
    )
    min_share: MinShare | None = None
    max_share: MaxShare | None = None
    max_pending: MaxPending | None = None
    propensities: bool = Field(default=False, description="Has `thompson` log probabilities.")
    arm_features: ArmFeatures | None = None
    bulk_evaluation: bool = Field(
        default=False, description="OpenFeature's bulk route may enrol subjects in it."
    )
    description: Description | None = None
    tolerance: float = Field(
        default=0.01, gt=0, lt=1, description="The share of the reward that `close` may cost."
    )
    control: Name | None = Field(
        default=None,
        description="The arm that others are compared with: by default the holdout's or the first.",
    )

    @property
    def learns_early(self) -> bool:
        """Whether a reward is learned when it arrives, and not when its window closes."""
        return self.reward_window is None or self.reward_window.learn_early

    @property
    def window_seconds(self) -> float | None:
        return self.reward_window and self.reward_window.seconds

    def build_model(self) -> Model:
        """This can be slow. Raises InvalidModel."""
        slots: Slots = self.slots if not isinstance(self.slots, list) else None
        if isinstance(self.slots, list):
            slots = tuple(weight / self.slots[0] for weight in self.slots)
        return replace(self.model.build(self.goal), slots=slots)

    def policy_with_defaults(self, policy: PolicySpec | None, arms: int) -> PolicySpec:
        """That policy, or else the default one, as set for that many active arms."""
        if policy is None and (self.model.unknown or self.slots or self.propensities):
            return ThompsonSpec(name="thompson")
        policy = policy or RoundRobinSpec(name="round_robin_klucb")
        if isinstance(policy, RoundRobinSpec):
            return policy.model_copy(update={"delta": policy.delta or default_delta(arms)})
        return policy

    def default_outcome(self) -> tuple[int, float] | None:
        window = self.reward_window
        return None if window is None else Outcomes(self.model).read(window.state, window.value)
