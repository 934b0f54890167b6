"""Closing reward windows.

Deadlines are in round order, so one cursor says which windows are closed. Moving it in the
transaction that learns from them closes each exactly once, whichever replica does it.
"""

from itertools import takewhile

from service.core.observation import Observation
from service.experiments.commands.earnings import credit, want_subject
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import DecisionRecord


class CloseWindows(Command[bool]):
    """Closes the oldest windows that are due, up to so many plays, and says whether more are."""

    def __init__(self, plays: int) -> None:
        self.items = plays
        self._rounds = range(0)
        self._due: list[DecisionRecord] = []

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        first = experiment.progress.settled_round + 1
        count = max(1, self.items // experiment.bandit.plays)
        self._rounds = range(first, min(first + count, experiment.bandit.round + 1))
        unit.wanted_decisions.update(self._rounds, [self._rounds.stop])

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        decisions = (unit.decisions[round_] for round_ in self._rounds)
        self._due = list(takewhile(lambda decision: decision.is_overdue(unit.now), decisions))
        for decision in self._due:
            want_subject(experiment, unit, decision)
            unit.wanted_rewards.update((arm, decision.round) for arm in decision.arms)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bool:
        progress = experiment.progress
        for decision in self._due:
            if decision.round > progress.settled_round:
                _close(experiment, unit, decision)
                progress.settled_round = decision.round
                unit.changed = True
        if self._due:
            following = unit.decisions.get(progress.settled_round + 1)
            following = following or next(iter(unit.new_decisions), None)
            progress.next_deadline = following.deadline if following else None
        return progress.next_deadline is not None and unit.now > progress.next_deadline


def _close(experiment: Experiment, unit: UnitOfWork, decision: DecisionRecord) -> None:
    assert experiment.default_outcome is not None
    earned = 0.0
    for slot, (arm, play) in enumerate(zip(decision.arms, decision.play_numbers, strict=True)):
        record = unit.rewards.get((arm, decision.round))
        state, value = record.outcome if record else experiment.default_outcome
        if record is None:
            experiment.progress.defaulted += 1
            unit.counts["defaulted"] += 1
        if value is not None:
            experiment.bandit.observe(arm, Observation(decision.round, play, state, value))
            unit.changed_evidence.add(arm)
        if experiment.definition.holdout is not None:
            credit(experiment, unit, decision, value or 0.0, (slot, earned))
            earned += value or 0.0
