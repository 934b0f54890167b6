"""An experiment in memory: its settings, its counters and its bandit."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Self

from service.core.analysis.lift import Group
from service.core.bandit import Bandit, Policy
from service.core.statistics.recency import Recency
from service.experiments.outcomes import Outcomes
from service.experiments.records import DecisionRecord
from service.experiments.refusals import refuse_faults
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.policies import PolicySpec
from service.experiments.schemas.requests import Status


@dataclass(slots=True)
class Settings:
    """What changes only when an operator acts. `definition` stays as it was created."""

    definition: Definition
    secret: str
    created_at: int
    model_warnings: list[str]
    policy: PolicySpec
    policy_arms: int  # Active arms when the policy was set.
    arm_names: list[str]
    description: str | None
    status: Status = "running"
    retired: set[int] = field(default_factory=set)
    frozen_order: list[int] = field(default_factory=list)

    @classmethod
    def new(cls, definition: Definition) -> Self:
        """Checks the definition. The store sets `created_at`."""
        family = definition.check().family
        return cls(
            definition=definition.with_defaults(),
            secret=secrets.token_hex(16),
            created_at=0,
            model_warnings=list(family.warnings) if family else [],
            policy=definition.checked_policy(definition.policy, len(definition.arms)),
            policy_arms=len(definition.arms),
            arm_names=list(definition.arms),
            description=definition.description,
        )


@dataclass(slots=True)
class Progress:
    """The experiment's own counters, beside the bandit's."""

    clock: int = 0  # Never runs backwards, so deadlines are in round order.
    settled_round: int = 0  # Windows are closed up to here.
    next_deadline: int | None = None
    pruned_round: int = 0
    imported: int = 0
    late: int = 0
    defaulted: int = 0
    groups: tuple[Group, Group] = field(default_factory=lambda: (Group(), Group()))


@dataclass(slots=True)
class Reporting:
    """How one arm's rewards have been arriving, to spot new ones quickly and to notice silence."""

    reports: int = 0
    newest_play: int = 0
    usual_delay: float = 0.0  # In the arm's own plays: the longest of late.


class Catalogue:
    """Turns positions and rounds into the names and ids that clients use, and back."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.definition = definition = settings.definition
        self.outcomes = Outcomes(definition.model)
        self.default_outcome = definition.default_outcome()
        self._secret = bytes.fromhex(settings.secret)
        self._id_prefix = self.digest("decision ids")[:12]
        self.index_names()

    def index_names(self) -> None:
        self.positions = {name: index for index, name in enumerate(self.settings.arm_names)}

    def positions_of(self, names: Sequence[str], pointer: str) -> list[int]:
        faults = [
            (f"{pointer}/{index}", f"the experiment has no arm {name!r}")
            for index, name in enumerate(names)
            if name not in self.positions
        ]
        if faults:
            raise refuse_faults(faults)
        return [self.positions[name] for name in names]

    def digest(self, text: str) -> str:
        """A hash that only this experiment can make."""
        return blake2b(text.encode(), key=self._secret, digest_size=16).hexdigest()

    def decision_id(self, decision: DecisionRecord) -> str:
        # The time tells apart two decisions of one round, either side of a restored backup.
        return f"{self._id_prefix}-{decision.round}-{decision.created_at & 0xFFFFF:x}"

    def round_of(self, decision_id: str) -> int:
        """The round that an id names, or 0 if it is not one of this experiment's."""
        prefix, _, rest = decision_id.partition("-")
        digits = rest.partition("-")[0]
        is_ours = prefix == self._id_prefix and digits.isdecimal() and len(digits) < 19
        return int(digits) if is_ours else 0


class Experiment(Catalogue):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        definition = self.definition
        self.progress = Progress()
        self.bandit = Bandit(
            definition.model.build(),
            self.build_policy(),
            len(settings.arm_names),
            definition.plays,
            definition.half_life_rounds,
        )
        self.bandit.statistic(Recency)
        self.bandit.warm_up_rounds = len(definition.arms)
        self.reporting = [Reporting() for _ in settings.arm_names]

    def build_policy(self) -> Policy:
        seed = int(self.digest("seed")[:16], 16)
        return self.settings.policy.build(self.settings.policy_arms, seed)
