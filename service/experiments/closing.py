"""Closing reward windows.

Deadlines are in round order, so one cursor says which windows are closed. Moving it in the
transaction that learns from them closes each exactly once, whichever replica does it.
"""

from itertools import takewhile

from service.core.observation import Observation
from service.experiments.earnings import credit, want_subject
from service.experiments.experiment import Experiment
from service.experiments.ledger import Command, Ledger
from service.experiments.records import DecisionRecord


class CloseWindows(Command[bool]):
    """Closes the oldest windows that are due, up to so many plays, and says whether more are."""

    def __init__(self, plays: int) -> None:
        self.items = plays
        self._rounds = range(0)
        self._due: list[DecisionRecord] = []

    def want_decisions(self, experiment: Experiment, ledger: Ledger) -> None:
        first = experiment.progress.settled_round + 1
        count = max(1, self.items // experiment.bandit.plays)
        self._rounds = range(first, min(first + count, experiment.bandit.round + 1))
        ledger.wanted_decisions.update(self._rounds, [self._rounds.stop])

    def want_details(self, experiment: Experiment, ledger: Ledger) -> None:
        decisions = (ledger.decisions[round_] for round_ in self._rounds)
        self._due = list(takewhile(lambda decision: decision.is_overdue(ledger.now), decisions))
        for decision in self._due:
            want_subject(experiment, ledger, decision)
            ledger.wanted_rewards.update((arm, decision.round) for arm in decision.arms)

    def apply(self, experiment: Experiment, ledger: Ledger) -> bool:
        progress = experiment.progress
        for decision in self._due:
            if decision.round > progress.settled_round:
                _close(experiment, ledger, decision)
                progress.settled_round = decision.round
                ledger.changed = True
        if self._due:
            following = ledger.decisions.get(progress.settled_round + 1)
            following = following or next(iter(ledger.new_decisions), None)
            progress.next_deadline = following.deadline if following else None
        return progress.next_deadline is not None and ledger.now > progress.next_deadline


def _close(experiment: Experiment, ledger: Ledger, decision: DecisionRecord) -> None:
    assert experiment.default_outcome is not None
    earned = 0.0
    for slot, (arm, play) in enumerate(zip(decision.arms, decision.play_numbers, strict=True)):
        record = ledger.rewards.get((arm, decision.round))
        state, value = record.outcome if record else experiment.default_outcome
        if record is None:
            experiment.progress.defaulted += 1
            ledger.counts["defaulted"] += 1
        if value is not None:
            experiment.bandit.observe(arm, Observation(decision.round, play, state, value))
            ledger.changed_evidence.add(arm)
        if experiment.definition.holdout is not None:
            credit(experiment, ledger, decision, value or 0.0, (slot, earned))
            earned += value or 0.0
