"""What changes only when an operator acts."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Self

from service.core.decision import Context
from service.core.errors import InvalidModel
from service.core.state import ShareBounds
from service.experiments.refusals import invalid
from service.experiments.schemas.conflicts import check_definition
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.policies import PolicySpec
from service.experiments.schemas.requests import Status


@dataclass(slots=True)
class Options:
    """The definition's fields that PATCH can set, as they stand now, and the service's own."""

    min_share: float | None = None
    max_share: float | None = None
    max_pending: int | dict[str, int] | None = None
    window_seconds: float | None = None
    # Whether a subject's side follows from the allocation's salt, so that clients can find it.
    public_holdout: bool = False
    # By name: the version of each statistic that is stored, and the round after which it began.
    statistics: dict[str, tuple[int, int]] = field(default_factory=dict)

    @property
    def shares(self) -> ShareBounds | None:
        bounds = (self.min_share or 0.0, self.max_share or 1.0)
        return None if bounds == (0.0, 1.0) else bounds


@dataclass(slots=True)
class Settings:
    """`definition` stays as it was created."""

    definition: Definition
    secret: str
    created_at: int
    model_warnings: list[str]
    policy: PolicySpec
    policy_arms: int  # Active arms when the policy was set.
    arm_names: list[str]
    description: str | None
    options: Options
    status: Status = "running"
    retired: set[int] = field(default_factory=set)
    frozen_order: list[int] = field(default_factory=list)
    arm_features: dict[int, Context] = field(default_factory=dict)

    @property
    def statistics(self) -> dict[str, tuple[int, int]]:
        return self.options.statistics

    def with_first_arms(self, count: int) -> Self:
        return replace(self, arm_names=self.arm_names[:count], retired=set())

    def at_creation(self) -> Self:
        """With the arms that it was created with, all active, for playing its log again."""
        return replace(self, arm_names=list(self.definition.arms), retired=set())

    @classmethod
    def new(cls, definition: Definition) -> Self:
        """Checks the definition, which can be slow. The store sets `created_at`."""
        arms, window = definition.arms, definition.reward_window
        policy = definition.policy_with_defaults(definition.policy, len(arms))
        check_definition(definition, policy)
        try:
            family = definition.build_model().family
        except InvalidModel as error:
            raise invalid("#/model/transitions", str(error)) from None
        features = definition.arm_features or {}
        return cls(
            definition=definition.model_copy(update={"policy": policy}),
            secret=secrets.token_hex(16),
            created_at=0,
            model_warnings=list(family.warnings) if family else [],
            policy=policy,
            policy_arms=len(arms),
            arm_names=list(arms),
            description=definition.description,
            options=Options(
                definition.min_share,
                definition.max_share,
                definition.max_pending,
                window.seconds if window else None,
                public_holdout=True,
            ),
            arm_features={arm: features[name] for arm, name in enumerate(arms) if name in features},
        )
