"""Playing an experiment's log again: to verify its statistics, to prune, or to count new ones."""

import sys
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from service.core.decision import OUTSIDE_TURNS, Slate
from service.core.statistics.base import Statistic
from service.experiments.commands.learning import arrive, learn, revise_open_reward
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment, Settings
from service.experiments.log_page import LogPage
from service.experiments.records import ChangeRecord, DecisionRecord, HistoryRecord, unpack_arms


@dataclass(slots=True)
class Totals:
    """The experiment-wide sums of a stretch of log. Pairs are the policy's and the holdout's."""

    imported: int = 0
    defaulted: int = 0
    closed_plays: list[int] = field(default_factory=lambda: [0, 0])
    reward: list[float] = field(default_factory=lambda: [0.0, 0.0])
    turns: int = 0
    faded_turns: float = 0.0
    magnitude: float = 0.0  # The sum of the rewards' sizes, which bounds the error of rounding.
    changes: int = -1  # The number of the last one that it includes.


def is_compared(statistic: Statistic) -> bool:
    """Whether `verify` checks it. Only such statistics are kept for the pruned log."""
    return type(statistic).figures is not Statistic.figures


class Recount:
    """Its `experiment` has the arms that `totals` reaches. Load the pruned sums into that, and
    then add the rest of the log in order.
    """

    def __init__(self, settings: Settings, changes: list[ChangeRecord], totals: Totals) -> None:
        self._positions = {name: arm for arm, name in enumerate(settings.arm_names)}
        # Schema 0001 kept no changes, so the arms added under it count as there from the start.
        added = sum(len(each.detail["arms"]) for each in changes if each.kind == "arms_added")
        self.experiment = Experiment(settings.with_first_arms(len(settings.arm_names) - added))
        self.gaps: list[str] = []
        self.magnitude = totals.magnitude
        self.touched: set[int] = set()  # Arms whose usage has changed.
        self._changes = deque(changes)
        self._scratch = UnitOfWork(0)
        while self._changes and self._changes[0].number <= totals.changes:
            self._enact(self._changes.popleft())
        self.touched.clear()
        for statistic in self.experiment.bandit.statistics.values():
            statistic.changed.clear()
        progress = self.experiment.progress
        progress.imported, progress.defaulted = totals.imported, totals.defaulted
        progress.changes = totals.changes
        for group, plays, reward in zip(
            progress.groups, totals.closed_plays, totals.reward, strict=True
        ):
            group.plays, group.reward = plays, reward

    def totals(self) -> Totals:
        bandit, progress = self.experiment.bandit, self.experiment.progress
        return Totals(
            progress.imported,
            progress.defaulted,
            [group.plays for group in progress.groups],
            [group.reward for group in progress.groups],
            bandit.turns,
            bandit.faded_turns,
            self.magnitude,
            progress.changes,
        )

    def count_only_what_is_compared(self) -> None:
        """Spares the work of the statistics that offer no figures."""
        for statistic in self.experiment.bandit.statistics.values():
            if not is_compared(statistic):
                statistic.since = sys.maxsize

    def add_all(self, entries: Iterable[HistoryRecord | tuple[LogPage, DecisionRecord]]) -> None:
        for entry in entries:
            if isinstance(entry, HistoryRecord):
                self.add_history(entry)
            else:
                self.add_decision(*entry)
        self._enact_changes_so_far()

    def add_history(self, record: HistoryRecord) -> None:
        self._enact_changes_so_far()
        self.experiment.remember(record)
        self.magnitude += abs(record.value)
        self.touched.add(record.arm)

    def add_decision(self, page: LogPage, decision: DecisionRecord) -> None:
        experiment, bandit = self.experiment, self.experiment.bandit
        if decision.round != bandit.round + 1:
            self.gaps.append(f"the log lacks rounds {bandit.round + 1} to {decision.round - 1}")
            bandit.round = decision.round - 1
        self._enact_changes_so_far()
        self._serve(decision)
        for slot, arm in enumerate(decision.arms):
            play = (arm, decision.round)
            if (record := page.rewards.get(play)) is not None:
                arrive(experiment, decision, slot, "reported", record.outcome, record.reported_at)
                if page.is_open(decision) and not experiment.definition.learns_early:
                    revise_open_reward(experiment, None, record)
            elif (outcome := page.result(experiment, play)[1]) is not None:
                arrive(experiment, decision, slot, "defaulted", outcome, decision.deadline or 0)
                experiment.progress.defaulted += 1
            if (record := page.late.get(play)) is not None:
                arrive(experiment, decision, slot, "late", record.outcome, record.reported_at)
        # Subjects can be forgotten or pruned, so a recount does without them.
        anonymous = replace(decision, subject=None) if decision.subject else decision
        for slot, outcome in page.closed_plays(experiment, decision):
            learn(experiment, self._unit(), anonymous, slot, outcome)
            self.magnitude += abs(outcome[1] or 0.0)

    def _unit(self) -> UnitOfWork:
        """In round order a play's one neighbour is its arm's latest, so no row is needed."""
        unit = self._scratch
        unit.orders.clear()
        unit.closed_so_far.clear()
        return unit

    def _serve(self, decision: DecisionRecord) -> None:
        bandit, excluded = self.experiment.bandit, unpack_arms(decision.excluded)
        challenger, source = None, decision.source or "local"
        if source not in OUTSIDE_TURNS:
            challenger = bandit.queue.take_turn(excluded)
            self.touched.update((challenger,), excluded)
        self.touched.update(decision.arms)
        slate = Slate(decision.arms, None, decision.propensities, source, decision.version)
        bandit.record(slate, challenger, excluded, decision.created_at, decision.deadline)

    def _enact_changes_so_far(self) -> None:
        while self._changes and self._changes[0].round <= self.experiment.bandit.round:
            self._enact(self._changes.popleft())

    def _enact(self, change: ChangeRecord) -> None:
        bandit = self.experiment.bandit
        self.experiment.progress.changes = change.number
        if change.kind == "upgrade":
            self._adopt(change)
        elif change.kind.startswith("arms_"):
            positions = [self._positions[name] for name in change.detail["arms"]]
            self.touched.update(positions)
            if change.kind == "arms_added":
                bandit.add_arms(len(positions))
            else:
                bandit.set_active(positions, change.kind == "arms_restored")

    def _adopt(self, upgrade: ChangeRecord) -> None:
        """Takes on trust what the log before an upgrade cannot show."""
        bandit, detail = self.experiment.bandit, upgrade.detail
        bandit.set_active(range(len(bandit.arms)), True)  # Also fades each arm's usage to now.
        bandit.turns, bandit.faded_turns = detail["turns"], detail["faded_turns"]
        for arm, (active, ticket, missed, faded, as_of) in zip(
            bandit.arms, detail["usage"], strict=True
        ):
            usage = arm.usage
            usage.active, usage.ticket, usage.missed = active, ticket, missed
            usage.faded_missed = faded * bandit.decay.weight(as_of, upgrade.round)
        bandit.reindex()
        self.touched.update(range(len(bandit.arms)))
