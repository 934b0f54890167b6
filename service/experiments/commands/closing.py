"""Closing reward windows.

A stretch of open rounds is shortened in the transaction that learns from them, so each window
closes exactly once, whichever replica does it.
"""

from collections.abc import Iterable
from itertools import groupby, takewhile

from service.experiments.commands.events import expire_waiting_events
from service.experiments.commands.learning import arrive, learn, revise_open_reward, want_to_learn
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.outcomes import DROPPED, SKIPPED
from service.experiments.records import Answered, DecisionRecord, RewardRecord
from service.experiments.window_statistics import WindowNeighbours
from service.experiments.windows import Stretch


def drop_open_windows(experiment: Experiment, unit: UnitOfWork) -> None:
    """Ends every open window now. Its plays are then closed as skipped, in the background."""
    experiment.progress.windows.drop(unit.now)
    unit.changed = True


class CloseWindows(Command[bool]):
    """Closes the oldest windows that are due, up to so many plays, and says whether more are."""

    def __init__(self, plays: int) -> None:
        self.items = plays
        self._stretch: Stretch | None = None
        self._rounds = range(0)

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        self._stretch = stretch = experiment.progress.windows.next_due()
        if stretch is not None:
            count = max(1, self.items // experiment.bandit.plays)
            self._rounds = range(stretch.first, min(stretch.first + count, stretch.last + 1))
            unit.decisions.wanted.update(self._rounds, [self._rounds.stop])

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        if (stretch := self._stretch) is None:
            return
        decisions = (unit.decisions[round_] for round_ in self._rounds)
        due = list(takewhile(lambda decision: unit.now > stretch.due(decision), decisions))
        self._rounds = self._rounds[: len(due)]
        plays = [(decision, arm) for decision in due for arm in decision.arms]
        unit.rewards.wanted.update((arm, decision.round) for decision, arm in plays)
        want_to_learn(experiment, unit, plays)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bool:
        progress, stretch = experiment.progress, self._stretch
        if stretch is not None and stretch.first == self._rounds.start:  # Or another was first.
            self._close(experiment, unit, stretch)
        expire_waiting_events(experiment, unit)
        following = progress.next_deadline()
        return following is not None and unit.now > following

    def _close(self, experiment: Experiment, unit: UnitOfWork, stretch: Stretch) -> None:
        windows, learns_early = experiment.progress.windows, experiment.definition.learns_early
        is_all_that_is_open = (
            len(windows.stretches) == 1 and stretch.last == experiment.bandit.round
        )
        in_order = is_all_that_is_open and not learns_early
        decisions = map(unit.decisions.__getitem__, self._rounds)
        for is_dropped, alike in groupby(decisions, stretch.is_dropped):
            (_drop if is_dropped else _close)(experiment, unit, _plays(unit, alike))
        before = stretch.first, stretch.due_at
        stretch.first += len(self._rounds)
        if stretch.first > stretch.last:
            windows.stretches.remove(stretch)
        else:
            stretch.due_at = stretch.due(unit.decisions[stretch.first])
        unit.changed |= before != (stretch.first, stretch.due_at)
        neighbours = experiment.bandit.statistic(WindowNeighbours)
        for arm, order in unit.orders.items():
            if not in_order:
                neighbours.keep(arm, order.observations, windows, newest=learns_early)
            elif arm in neighbours.arms:
                neighbours.keep(arm, [], windows, newest=False)


_Open = tuple[DecisionRecord, int, RewardRecord | None]
"""A decision, one of its slots, and what was reported for that play."""


def _plays(unit: UnitOfWork, decisions: Iterable[DecisionRecord]) -> list[_Open]:
    return [
        (decision, slot, unit.rewards.get((arm, decision.round)))
        for decision in decisions
        for slot, arm in enumerate(decision.arms)
    ]


def _close(experiment: Experiment, unit: UnitOfWork, plays: list[_Open]) -> None:
    default = experiment.default_outcome
    assert default is not None
    silent: list[Answered] = [(each, slot, default) for each, slot, told in plays if not told]
    closed = silent
    experiment.progress.defaulted += len(silent)
    unit.counts["defaulted"] += len(silent)
    arrive(experiment, silent, "defaulted", unit.now)
    if not experiment.definition.learns_early:
        closed = [(each, slot, told.outcome if told else default) for each, slot, told in plays]
        for told in filter(None, (told for _, _, told in plays)):
            revise_open_reward(experiment, told, None)
    learn(experiment, unit, closed)


def _drop(experiment: Experiment, unit: UnitOfWork, plays: list[_Open]) -> None:
    """A reward that was not learned is logged as a late one. Metrics keep its tally."""
    for decision, slot, record in plays:
        if record is not None and experiment.definition.learns_early:
            continue
        if record is not None and record.value is None:
            learn(experiment, unit, [(decision, slot, SKIPPED)])
            continue
        if record is not None:
            revise_open_reward(experiment, record, None)
            unit.late_rewards.put(record)
        arrive(experiment, [(decision, slot, DROPPED)], "reported", unit.now)
        play = decision.arms[slot], decision.round, decision.play_numbers[slot]
        unit.rewards.put(RewardRecord(*play, *DROPPED, unit.now, record and record.values))
