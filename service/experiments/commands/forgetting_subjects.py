"""Erasing what is stored about subjects. What was learned from them stays."""

from dataclasses import replace

from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.schemas.events import ForgetRequest


class Forget(Command[dict[str, int]]):
    def __init__(self, request: ForgetRequest) -> None:
        self._names = request.subjects
        self.items = len(request.subjects)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, int]:
        hashes = {experiment.subject_hash(name) for name in self._names}
        unit.forgotten_subjects |= hashes
        unit.changed_subjects -= hashes
        # The store erases rows. These are the copies that this transaction holds or is to write.
        for hash_ in hashes:
            unit.subjects.pop(hash_, None)
        for round_, decision in unit.decisions.items():
            if decision.subject in hashes:
                unit.decisions[round_] = replace(decision, subject=None)
                unit.new_contexts.pop(round_, None)
        unit.new_decisions = [unit.decisions[decision.round] for decision in unit.new_decisions]
        if hashes:
            experiment.progress.uploaded.clear()
            experiment.bandit.erased()
            unit.changed = True
        return {"forgotten": len(hashes)}
