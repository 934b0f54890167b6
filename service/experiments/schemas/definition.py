"""What a user says to create an experiment."""

from typing import Annotated

from pydantic import ConfigDict, Field, StringConstraints

from service.core.errors import InvalidModel
from service.core.model import Model
from service.core.policies.round_robin import default_delta
from service.experiments.outcomes import BadOutcome, Outcomes
from service.experiments.refusals import invalid
from service.experiments.schemas.fields import (
    MAX_ARMS,
    MAX_TRANSITION_CELLS,
    TEXT_PATTERN,
    Distinct,
    Key,
    Name,
    Names,
    Schema,
    Seconds,
    Value,
)
from service.experiments.schemas.models import MarkovModel, ModelSpec
from service.experiments.schemas.policies import PolicySpec, RoundRobinSpec, ThompsonSpec

Description = Annotated[str, StringConstraints(max_length=10_000, pattern=TEXT_PATTERN)]


class RewardWindow(Schema):
    """A play with no reward after `seconds` gets this `state` or `value`."""

    seconds: Seconds
    state: Name | None = None
    value: Value | None = None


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
    policy: PolicySpec | None = Field(
        default=None, description="`round_robin_klucb`, or `thompson` if dynamics are learned."
    )
    reward_window: RewardWindow | None = None
    half_life_rounds: float | None = Field(
        default=None, ge=1, le=1e15, description="Evidence this many rounds old counts for half."
    )
    holdout: Holdout | None = None
    sticky_seconds: Seconds | None = Field(
        default=None, description="For this long, one `subject` gets the same arms."
    )
    description: Description | None = None

    @property
    def learns_dynamics(self) -> bool:
        return isinstance(self.model, MarkovModel) and self.model.transitions is None

    def check(self) -> Model:
        """Refuses fields that do not fit together, and builds the model, which can be slow."""
        if self.plays > len(self.arms):
            raise invalid("#/plays", f"must be at most the number of arms, {len(self.arms)}")
        self.check_size(len(self.arms), "#/arms")
        self.checked_policy(self.policy, len(self.arms))
        self._check_holdout()
        try:
            self.default_outcome()
        except BadOutcome as error:
            raise invalid(*error.at("#/reward_window")) from None
        try:
            return self.model.build()
        except InvalidModel as error:
            raise invalid("#/model/transitions", str(error)) from None

    def check_size(self, arms: int, pointer: str) -> None:
        states = len(self.model.states) if isinstance(self.model, MarkovModel) else 1
        most = min(MAX_ARMS, MAX_TRANSITION_CELLS // states**2)
        if arms > most:
            why = f" with {states} states (arms × states² is at most 1,000,000)"
            raise invalid(
                pointer, f"an experiment has at most {most:,} arms{why * (most < MAX_ARMS)}"
            )

    def checked_policy(self, policy: PolicySpec | None, arms: int) -> PolicySpec:
        """The policy with its defaults filled in for that many active arms."""
        if policy is None and self.learns_dynamics:
            policy = ThompsonSpec(name="thompson")
        policy = policy or RoundRobinSpec(name="round_robin_klucb")
        if policy.needs_transitions and self.learns_dynamics:
            raise invalid(
                "#/policy/name",
                f"{policy.name} needs model.transitions; give them, or use thompson or restless",
            )
        if isinstance(policy, RoundRobinSpec):
            delta = policy.delta or default_delta(arms)
            if delta >= 1 / arms:
                raise invalid("#/policy/delta", f"must be below 1/K = {1 / arms:g}")
            return policy.model_copy(update={"delta": delta})
        return policy

    def default_outcome(self) -> tuple[int, float] | None:
        window = self.reward_window
        return None if window is None else Outcomes(self.model).read(window.state, window.value)

    def with_defaults(self) -> "Definition":
        return self.model_copy(update={"policy": self.checked_policy(self.policy, len(self.arms))})

    def _check_holdout(self) -> None:
        if self.holdout is None or self.holdout.arms is None:
            return
        if len(self.holdout.arms) != self.plays:
            raise invalid("#/holdout/arms", f"name as many arms as `plays`, {self.plays}")
        known = set(self.arms)
        for index, name in enumerate(self.holdout.arms):
            if name not in known:
                raise invalid(f"#/holdout/arms/{index}", f"{name!r} is not among `arms`")
