"""Warm start from observations made before the experiment."""

import random

import orjson

from service.core.observation import NO_STATE
from service.experiments.commands.named_values import read_metrics
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.outcomes import BadOutcome
from service.experiments.records import HistoryRecord
from service.experiments.refusals import Fault, refuse_faults
from service.experiments.schemas.history import HistoryRequest

_Play = tuple[int, int, float, int, str | None, dict[str, float] | None]
"""The fields of a `HistoryRecord`, from its arm on."""


class ImportHistory(Command[bytes]):
    def __init__(self, request: HistoryRequest) -> None:
        self._observations = request.observations
        self._totals = request.totals
        self.items = request.plays

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bytes:
        faults: list[Fault] = []
        plays = [*self._observed(experiment, faults), *self._from_totals(experiment, faults)]
        if faults:
            raise refuse_faults(faults)
        first, round_ = experiment.progress.imported + 1, experiment.bandit.round
        records = [
            HistoryRecord(number, round_, unit.now, *play)
            for number, play in enumerate(plays, first)
        ]
        for record in records:
            experiment.remember(record)
            unit.history.add(record)
        unit.changed_usage.update(record.arm for record in records)
        unit.changed = True
        return orjson.dumps({"imported": len(records)})

    def _observed(self, experiment: Experiment, faults: list[Fault]) -> list[_Play]:
        plays: list[_Play] = []
        last_states: dict[int, int] = {}
        outcomes = experiment.outcomes
        for index, observation in enumerate(self._observations):
            try:
                arm = _position(experiment, observation.arm)
                state, value = outcomes.read(observation.state, observation.value)
                previous = last_states.get(arm, NO_STATE)
                if observation.previous_state is not None:
                    previous, _ = outcomes.read_state(observation.previous_state, "previous_state")
                elif "previous_state" in observation.model_fields_set:
                    previous = NO_STATE
                metrics = read_metrics(experiment, observation.metrics or {})
            except BadOutcome as error:
                faults.append(error.at(f"#/observations/{index}"))
                continue
            last_states[arm] = state
            context = orjson.dumps(observation.context).decode() if observation.context else None
            plays.append((arm, state, value, previous, context, metrics or None))
        return plays

    def _from_totals(self, experiment: Experiment, faults: list[Fault]) -> list[_Play]:
        """Totals have no order. Shuffled and unlinked, their plays show no streak or trend."""
        if self._totals and (family := experiment.definition.model.family) != "bernoulli":
            detail = f"`totals` need model.family bernoulli, not {family}; send `observations`"
            faults.append(("#/totals", detail))
            return []
        plays: list[_Play] = []
        for index, each in enumerate(self._totals):
            try:
                arm = _position(experiment, each.arm)
            except BadOutcome as error:
                faults.append(error.at(f"#/totals/{index}"))
                continue
            plays += [(arm, 1, 1.0, NO_STATE, None, None)] * each.total
            plays += [(arm, 0, 0.0, NO_STATE, None, None)] * (each.plays - each.total)
        random.Random(experiment.progress.imported).shuffle(plays)
        return plays


def _position(experiment: Experiment, arm: str) -> int:
    if arm not in experiment.positions:
        raise BadOutcome("arm", f"the experiment has no arm {arm!r}")
    return experiment.positions[arm]
