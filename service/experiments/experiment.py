"""An experiment in memory: its settings, its counters and its bandit."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from service.core.allocation import Shares, with_control
from service.core.analysis.lift import Group
from service.core.assessment import report_statistics
from service.core.bandit import Bandit
from service.core.families.base import Floats
from service.core.policies.base import Policy
from service.core.policies.contextual.models import Models
from service.core.statistics.base import KINDS, Statistic
from service.core.statistics.in_flight import InFlight
from service.core.statistics.recency import Recency
from service.core.statistics.reporting import Reporting
from service.core.statistics.sample_counts import SampleCounts
from service.experiments.catalogue import Catalogue
from service.experiments.enrolment import Enrolment
from service.experiments.measuring import Measures
from service.experiments.records import (
    SECOND,
    AllocationRecord,
    ChangeRecord,
    HistoryRecord,
)
from service.experiments.settings import Settings
from service.experiments.window_statistics import WINDOW_STATISTICS
from service.experiments.windows import Windows

__all__ = ["CLOCK_TOLERANCE", "Catalogue", "Experiment", "Progress", "Settings"]

CLOCK_TOLERANCE = SECOND
"""A clock that runs back by less is waited for. One that runs back by more was set."""


@dataclass(slots=True)
class Progress:
    """The experiment's own counters, beside the bandit's."""

    clock: int = 0  # The time of the last write.
    pruned_round: int = 0
    imported: int = 0
    late: int = 0
    defaulted: int = 0
    unmatched_events: int = 0
    ignored: int = 0
    most_visits: int = 0  # The most returns of any one subject, under `unit: subject`.
    changes: int = 0
    allocation_version: int = 0
    last_decision_at: int | None = None
    last_reward_at: int | None = None
    # The policy's and the holdout's, in the user's units.
    groups: tuple[Group, Group] = field(default_factory=lambda: (Group(), Group()))
    # One more pair for each change of the holdout's share.
    later_groups: list[tuple[Group, Group]] = field(default_factory=list)
    windows: Windows = field(default_factory=Windows)
    waiting_events: Counter[int] = field(default_factory=Counter)  # By when they expire.

    def next_deadline(self) -> int | None:
        """When a window or an event's wait next ends."""
        ends = [*self.waiting_events, *(stretch.due_at for stretch in self.windows.stretches)]
        return min(ends, default=None)


class Experiment(Catalogue):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        definition = self.definition
        model = definition.build_model()
        self.progress = Progress()
        # What this process last did for local clients: when it weighed the arms and on how much
        # evidence, and the allocation as it served it.
        self.last_weighing = 0, 0.0
        self.last_allocation: AllocationRecord | None = None
        self.unstored_returns: Counter[str] = Counter()
        self._seed = int(self.digest("seed")[:16], 16)
        of_windows = WINDOW_STATISTICS if definition.reward_window else ()
        self.bandit = bandit = Bandit(
            model,
            self._build_policy(),
            len(definition.arms),
            definition.plays,
            definition.half_life_rounds,
            seed=settings.policy.seed_or(self._seed),
            # Recency is kept under every policy, so that a change to restless has a past.
            statistics=(Recency, SampleCounts, *of_windows, *report_statistics(model)),
        )
        bandit.warm_up_rounds = len(settings.created_as["arms"])
        bandit.secret = bytes.fromhex(self.digest("secret"))
        if settings.retired:
            bandit.set_active(settings.retired, False)
        self.reporting = bandit.statistic(Reporting).arms
        for name, (_, since) in settings.statistics.items():
            if name in KINDS:
                bandit.statistic(KINDS[name]).since = since
        self.apply_settings()

    @classmethod
    def new(cls, settings: Settings) -> Self:
        experiment = cls(settings)
        for statistic in experiment.unstored_statistics():
            experiment.store_statistic(statistic)
        return experiment

    def adopt(self, new: Settings) -> None:
        """Goes on under those settings, with all that it has learned."""
        old, bandit = self.settings, self.bandit
        self.use(new)
        if added := len(new.arm_names) - len(old.arm_names):
            bandit.add_arms(added)
        for arms, active in ((old.retired - new.retired, True), (new.retired - old.retired, False)):
            if arms:
                bandit.set_active(sorted(arms), active)
        if new.definition.model != old.definition.model:
            bandit.set_model(new.definition.build_model())
        if (new.policy, new.policy_arms) != (old.policy, old.policy_arms):
            bandit.set_policy(self._build_policy(), new.policy.seed_or(self._seed))
        self.apply_settings()

    def apply_settings(self) -> None:
        """Derives from the settings what each decision needs. Call it after changing them."""
        definition, bandit = self.definition, self.bandit
        self.enrolment = Enrolment(self)
        self.tracks_subjects = definition.unit == "subject" or bool(definition.sticky_seconds)
        seconds, limits = definition.window_seconds, definition.max_pending
        self.window = None if seconds is None else round(seconds * SECOND)
        self.stickiness = round((definition.sticky_seconds or 0) * SECOND)
        bandit.arm_features = self._by_position(definition.arm_features or {})
        bandit.set_shares(self._shares())
        self.pending_limits: float | Floats | None = None if isinstance(limits, dict) else limits
        if isinstance(limits, dict):
            self.pending_limits = np.array([limits.get(name, np.inf) for name in definition.arms])
        if limits is not None:
            bandit.statistic(InFlight)
        self.measures = Measures.of(self.settings, bandit)
        if self.measures:
            self.measures.apply_price()

    def note_change(self, change: ChangeRecord) -> None:
        """Begins a period where a change lets other people in, so that no comparison spans it."""
        reopens = change.kind == "status" and change.detail["before"] == "shipped"
        if reopens or change.kind in ("traffic", "audience", "holdout"):
            self.bandit.begin_period()

    def unstored_statistics(self) -> list[Statistic]:
        """Those that it needs, and that the database does not hold in their present version."""
        stored = self.settings.statistics
        return [
            statistic
            for statistic in self.bandit.statistics.values()
            if stored.get(statistic.name, (0, 0))[0] != statistic.version
        ]

    def store_statistic(self, statistic: Statistic, since: int = -1) -> None:
        statistic.since = since
        self.settings.statistics[statistic.name] = statistic.version, since

    def training_time(self) -> int | None:
        """When a replica may next begin to train its policy's model."""
        models = self.models()
        return models.next_claim() if models else None

    def models(self) -> Models | None:
        """Those of a policy that reads context."""
        return self.bandit.statistic(Models) if self.bandit.abilities.reads_context else None

    def remember(self, record: HistoryRecord) -> None:
        score = self.outcomes.score(record.state, record.value)
        self.bandit.remember(record.arm, record.state, score, record.previous_state)
        if record.metrics and self.measures:
            self.measures.remember(record.arm, record.metrics)
        self.progress.imported += 1

    def advance_clock(self, now: int) -> int:
        """The time to act by, given what the database's clock says."""
        progress = self.progress
        if now < progress.clock - CLOCK_TOLERANCE:
            progress.windows.clock_set_back(now)
            return now
        return max(now, progress.clock)

    def _build_policy(self) -> Policy:
        definition, settings = self.definition, self.settings
        return settings.policy.create(
            definition.arms,
            self._seed,
            active=settings.policy_arms,
            propensities=definition.propensities,
        )

    def _shares(self) -> Shares | None:
        """A guardrail is proved against the control, which therefore needs plays until it is."""
        definition, settings = self.definition, self.settings
        shares = Shares.given(*map(self._by_position, (definition.min_share, definition.max_share)))
        is_guarded = any(each.guardrail is not None for each in (definition.metrics or {}).values())
        if is_guarded and not settings.guardrails_hold and self.bandit.abilities.protects_control:
            return with_control(shares, self.control, settings.active, definition.plays)
        return shares

    def _by_position(self, setting: Any) -> Any:
        """A replay starts with fewer arms than the settings may name, so those are passed over."""
        if not isinstance(setting, dict):
            return setting
        return {arm: setting[name] for name, arm in self.positions.items() if name in setting}
