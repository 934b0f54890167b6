"""What changes only when an operator or a guardrail acts."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from service.experiments.schemas import conflicts
from service.experiments.schemas.definition import Definition, Status
from service.experiments.schemas.policies import PolicySpec


class Breach(NamedTuple):
    """The guardrail that an arm was retired for, as it was set at the time."""

    metric: str
    control: int
    margin: float
    reason: str


@dataclass(slots=True)
class Settings:
    """`definition` is the live one. It lists every arm, retired or not, and names its policy.

    Arms are known by their position in it. A field that is added here with a default is stored.
    """

    definition: Definition
    created_as: dict[str, Any]  # The first definition, as JSON.
    secret: str
    created_at: int
    model_warnings: list[str]
    policy_arms: int  # Active arms when the policy was set.
    status: Status = "running"
    retired: set[int] = field(default_factory=set)
    frozen_order: list[int] = field(default_factory=list)

    resumes_as: Status = "running"  # The status before a pause.
    winners: list[int] = field(default_factory=list)
    retired_for: dict[int, Breach] = field(default_factory=dict)
    restored: set[int] = field(default_factory=set)  # By a person, so guardrails spare them.
    metric_rounds: dict[str, int] = field(default_factory=dict)  # When each later one was added.
    holdout_rounds: list[int] = field(default_factory=list)  # When its share was changed.
    guardrails_hold: bool = False  # For every active arm, so the control needs no least share.
    highest_traffic: float = 1.0  # No subject whose draw is above it was ever enrolled.
    # Whether a subject's side follows from the allocation's salt, so that clients can find it.
    public_holdout: bool = False
    # By name: the version of each statistic that is stored, and the round after which it began.
    statistics: dict[str, tuple[int, int]] = field(default_factory=dict)

    @classmethod
    def new(cls, definition: Definition) -> Self:
        """Checks the definition, which can be slow. The store sets `created_at`."""
        conflicts.check_new(definition)
        definition = conflicts.with_policy(definition, len(definition.arms))
        return cls(
            definition=definition,
            created_as=definition.model_dump(mode="json"),
            secret=secrets.token_hex(16),
            created_at=0,
            model_warnings=conflicts.model_warnings(definition),
            policy_arms=len(definition.arms),
            highest_traffic=definition.traffic,
            public_holdout=True,
        )

    @property
    def arm_names(self) -> list[str]:
        return self.definition.arms

    @property
    def active(self) -> list[int]:
        return [arm for arm in range(len(self.definition.arms)) if arm not in self.retired]

    @property
    def active_names(self) -> list[str]:
        return [self.definition.arms[arm] for arm in self.active]

    @property
    def policy(self) -> PolicySpec:
        assert self.definition.policy is not None
        return self.definition.policy

    def with_first_arms(self, count: int) -> Self:
        """With only that many arms, all active, for playing its log again."""
        update = {"arms": self.arm_names[:count], "control": None}
        return replace(self, definition=self.definition.model_copy(update=update), retired=set())
