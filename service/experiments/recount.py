"""Playing an experiment's log again: to verify its statistics, to prune, or to count new ones."""

import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from service.core.analysis.lift import Group
from service.core.decision import OUTSIDE_TURNS, Slate
from service.core.statistics.base import Figures, Statistic
from service.experiments.commands.learning import arrive, holdout_groups, learn, revise_open_reward
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment, Settings
from service.experiments.log_page import LogPage
from service.experiments.measuring import Measures
from service.experiments.records import ChangeRecord, DecisionRecord, HistoryRecord, unpack_arms

_TOLERANCE = 1e-9
_ROUNDING = 1e-14  # Some tens of roundings, each of the sum of all sizes.
_ARM = re.compile(r"^arm (\d+):")


@dataclass(slots=True)
class Totals:
    """The experiment-wide sums of a stretch of log. The lists go by `_groups`."""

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
            _groups(self.experiment), totals.closed_plays, totals.reward, strict=False
        ):
            group.plays, group.reward = plays, reward

    def totals(self) -> Totals:
        bandit, progress = self.experiment.bandit, self.experiment.progress
        return Totals(
            progress.imported,
            progress.defaulted,
            [group.plays for group in _groups(self.experiment)],
            [group.reward for group in _groups(self.experiment)],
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
        if experiment.measures is not None:
            self._measure(experiment.measures, page, decision)
        for slot, arm in enumerate(decision.arms):
            play = (arm, decision.round)
            if (record := page.rewards.get(play)) is not None:
                arrive(
                    experiment, [(decision, slot, record.outcome)], "reported", record.reported_at
                )
                if page.is_open(decision) and not experiment.definition.learns_early:
                    revise_open_reward(experiment, None, record)
            elif (outcome := page.result(experiment, play)[1]) is not None:
                arrive(experiment, [(decision, slot, outcome)], "defaulted", decision.deadline or 0)
                experiment.progress.defaulted += 1
            if (record := page.late.get(play)) is not None:
                arrive(experiment, [(decision, slot, record.outcome)], "late", record.reported_at)
        # Subjects can be forgotten or pruned, so a recount does without them.
        anonymous = replace(decision, subject=None) if decision.subject else decision
        for slot, outcome in page.closed_plays(experiment, decision):
            learn(experiment, self._unit(), [(anonymous, slot, outcome)])
            self.magnitude += abs(outcome[1] or 0.0)

    def _measure(self, measures: Measures, page: LogPage, decision: DecisionRecord) -> None:
        measures.count(decision)
        for slot, arm in enumerate(decision.arms):
            for name in measures.names:
                if tally := page.tally((arm, decision.round), name):
                    measures.change(decision, slot, name, None, tally)
                    # The live sums held the square of what a refund then took back.
                    self.magnitude += abs(tally.reported) + tally.refunded**2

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
        self.experiment.note_change(change)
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


def _groups(experiment: Experiment) -> list[Group]:
    return [group for pair in holdout_groups(experiment) for group in pair]


def differences(stored: Experiment, recounted: Experiment, magnitude: float) -> Iterator[str]:
    """`magnitude` is the sum of the sizes of all the values that were added up."""
    names = stored.settings.arm_names
    ours, theirs = _figures(recounted), _figures(stored)
    for name in ours | theirs:
        if not _agree(mine := ours.get(name, ()), other := theirs.get(name, ()), magnitude):
            label = _ARM.sub(lambda arm: f"arm {names[int(arm[1])]!r}:", name)
            yield f"{label}: stored {_show(other)}, but the log gives {_show(mine)}"


def _figures(experiment: Experiment) -> dict[str, Sequence[float]]:
    bandit, progress = experiment.bandit, experiment.progress
    figures: dict[str, Sequence[float]] = {
        "round": [bandit.round],
        "turns": [bandit.turns],
        "faded turns": [bandit.faded_turns],
        "imported": [progress.imported],
        "defaulted": [progress.defaulted],
        **_usage(experiment),
    }
    if experiment.definition.holdout is not None:
        figures["closed plays by group"] = [group.plays for group in _groups(experiment)]
        figures["reward by group"] = [group.reward for group in _groups(experiment)]
    for statistic in bandit.statistics.values():
        if statistic.name in experiment.settings.statistics:
            figures |= statistic.figures()
    return figures


def _usage(experiment: Experiment) -> Figures:
    bandit, figures = experiment.bandit, dict[str, list[float]]()
    for position, arm in enumerate(bandit.arms):
        usage, weight = arm.usage, bandit.weight(arm.usage.faded_as_of)
        own: dict[str, list[float]] = {
            "plays": [usage.plays],
            "missed turns": [usage.missed],
            "ticket": [usage.ticket],
            "faded plays and missed turns": [
                usage.faded_plays * weight,
                usage.faded_missed * weight,
            ],
        }
        figures |= {f"arm {position}: {name}": numbers for name, numbers in own.items()}
    return figures


def _agree(ours: Sequence[float], theirs: Sequence[float], magnitude: float) -> bool:
    """Integers must be equal. Sums of real values round differently in another order, by an
    amount that follows the size of their terms, which may cancel or be taken back.
    """
    if list(ours) == list(theirs):
        return True
    if len(ours) != len(theirs) or all(isinstance(number, int) for number in ours):
        return False
    scale = max(1.0, *map(abs, ours))
    return np.allclose(
        ours, theirs, rtol=_TOLERANCE, atol=_TOLERANCE * scale + _ROUNDING * magnitude
    )


def _show(numbers: Sequence[float]) -> str:
    return ", ".join(map(str, numbers[:16])) + (", …" if len(numbers) > 16 else "") or "nothing"
