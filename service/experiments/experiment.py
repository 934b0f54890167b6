"""An experiment in memory: its settings, its counters and its bandit."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from service.core.analysis.lift import Group
from service.core.bandit import Bandit, Policy
from service.core.families.base import Floats
from service.core.policies.contextual.models import Models
from service.core.policies.contextual.policy import Contextual
from service.core.statistics.base import KINDS, Statistic
from service.core.statistics.in_flight import InFlight
from service.core.statistics.recency import Recency
from service.core.statistics.reported import report_statistics
from service.core.statistics.reporting import Reporting
from service.core.statistics.sample_counts import SampleCounts
from service.core.subject_draws import SubjectDraws
from service.experiments.catalogue import Catalogue
from service.experiments.edges import Edges
from service.experiments.records import SECOND, DecisionRecord, HistoryRecord
from service.experiments.schemas.policies import ThompsonSpec
from service.experiments.settings import Settings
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
    changes: int = 0
    allocation_version: int = 0
    largest_entry: int = 0  # The most bytes of context and exclusions that a decision has had.
    last_decision_at: int | None = None
    last_reward_at: int | None = None
    # The policy's and the holdout's, in the user's units.
    groups: tuple[Group, Group] = field(default_factory=lambda: (Group(), Group()))
    windows: Windows = field(default_factory=Windows)
    waiting_events: Counter[int] = field(default_factory=Counter)  # By when they expire.
    # Local decisions that await a reward, by id. Not stored, so another process's write empties it.
    uploaded: dict[str, DecisionRecord] = field(default_factory=dict)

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
        self.allocation_check = 0, 0.0  # When this process last weighed the arms, and on how much.
        self.subject_draws = SubjectDraws(self.digest("allocation salt"))
        self.tracks_subjects = definition.unit == "subject" or bool(definition.sticky_seconds)
        self._seed = int(self.digest("seed")[:16], 16)
        self.bandit = bandit = Bandit(
            model,
            self.build_policy(),
            len(settings.arm_names),
            definition.plays,
            definition.half_life_rounds,
            seed=getattr(settings.policy, "seed", None) or self._seed,
            # Recency is kept under every policy, so that a change to restless has a past.
            statistics=(Recency, Edges, SampleCounts, *report_statistics(model)),
        )
        bandit.warm_up_rounds = len(definition.arms)
        bandit.arm_features = settings.arm_features
        if settings.retired:
            bandit.set_active(settings.retired, False)
        self.reporting = bandit.statistic(Reporting).arms
        for name, (_, since) in settings.options.statistics.items():
            if name in KINDS:
                bandit.statistic(KINDS[name]).since = since
        self.apply_options()

    @classmethod
    def new(cls, settings: Settings) -> Self:
        experiment = cls(settings)
        for statistic in experiment.unstored_statistics():
            experiment.store_statistic(statistic)
        return experiment

    def build_policy(self) -> Policy:
        spec, arms = self.settings.policy, self.settings.policy_arms
        if isinstance(spec, ThompsonSpec):
            return spec.build(arms, self._seed, self.definition.propensities)
        return spec.build(arms, self._seed)

    def apply_options(self) -> None:
        """Call it after the options or the arms have changed."""
        options = self.settings.options
        self.bandit.set_shares(options.shares)
        seconds, limits = options.window_seconds, options.max_pending
        self.window = None if seconds is None else round(seconds * SECOND)
        self.pending_limits: float | Floats | None = None if isinstance(limits, dict) else limits
        if isinstance(limits, dict):
            names = self.settings.arm_names
            self.pending_limits = np.array([limits.get(name, np.inf) for name in names])
        if limits is not None:
            self.bandit.statistic(InFlight)

    def unstored_statistics(self) -> list[Statistic]:
        """Those that it needs, and that the database does not hold in their present version."""
        stored = self.settings.options.statistics
        return [
            statistic
            for statistic in self.bandit.statistics.values()
            if stored.get(statistic.name, (0, 0))[0] != statistic.version
        ]

    def store_statistic(self, statistic: Statistic, since: int = -1) -> None:
        statistic.since = since
        self.settings.options.statistics[statistic.name] = statistic.version, since

    def training_time(self) -> int | None:
        """When a replica may next begin to train its policy's model."""
        models = self.models()
        return models.next_claim() if models else None

    def models(self) -> Models | None:
        """Those of a contextual policy."""
        is_contextual = isinstance(self.bandit.slate_policy, Contextual)
        return self.bandit.statistic(Models) if is_contextual else None

    def remember(self, record: HistoryRecord) -> None:
        score = self.outcomes.score(record.state, record.value)
        self.bandit.remember(record.arm, record.state, score, record.previous_state)
        self.progress.imported += 1

    def advance_clock(self, now: int) -> int:
        """The time to act by, given what the database's clock says."""
        progress = self.progress
        if now < progress.clock - CLOCK_TOLERANCE:
            progress.windows.clock_set_back(now)
            return now
        return max(now, progress.clock)
