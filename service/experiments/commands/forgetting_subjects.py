"""Erasing what is stored about subjects. What was learned from them stays."""

from dataclasses import replace

from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import EventRecord
from service.experiments.schemas.events import ForgetRequest


class Forget(Command[dict[str, int]]):
    def __init__(self, request: ForgetRequest) -> None:
        self._names = request.subjects
        self.items = len(request.subjects)
        self._hashes: set[str] = set()

    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        self._hashes = {experiment.subject_hash(name) for name in self._names}
        if experiment.definition.unit == "subject":
            unit.wanted_waiting |= self._hashes

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, int]:
        hashes = self._hashes
        unit.forgotten_subjects |= hashes
        # The store erases rows. These are the copies that this transaction holds or is to write.
        for hash_ in hashes:
            unit.subjects.drop(hash_)
            for event in map(unit.events.__getitem__, unit.waiting.pop(hash_, ())):
                if event.subject == hash_:
                    unit.events.put(EventRecord(event.id, event.created_at, event.round))
        for round_, decision in unit.decisions.items():
            if decision.subject in hashes:
                unit.decisions[round_] = anonymous = replace(decision, subject=None)
                if round_ in unit.decisions.changed:
                    unit.decisions.add(anonymous)
                unit.contexts.drop(round_)
        if hashes:
            experiment.bandit.erased()
            unit.changed = True
        return {"forgotten": len(hashes)}
