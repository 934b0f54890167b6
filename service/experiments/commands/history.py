"""Warm start from observations made before the experiment."""

import orjson

from service.core.observation import NO_STATE
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.outcomes import BadOutcome
from service.experiments.records import HistoryRecord
from service.experiments.refusals import Fault, refuse_faults
from service.experiments.schemas.requests import HistoryRequest


class ImportHistory(Command[bytes]):
    def __init__(self, request: HistoryRequest) -> None:
        self._observations = request.observations
        self.items = len(request.observations)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bytes:
        records = self._read(experiment, unit.now)
        for record in records:
            experiment.remember(record)
        unit.changed_usage.update(record.arm for record in records)
        unit.new_history += records
        unit.changed = True
        return orjson.dumps({"imported": len(records)})

    def _read(self, experiment: Experiment, now: int) -> list[HistoryRecord]:
        records: list[HistoryRecord] = []
        faults: list[Fault] = []
        last_states: dict[int, int] = {}
        outcomes, round_ = experiment.outcomes, experiment.bandit.round
        for index, observation in enumerate(self._observations):
            try:
                arm = experiment.positions.get(observation.arm)
                if arm is None:
                    raise BadOutcome("arm", f"the experiment has no arm {observation.arm!r}")
                state, value = outcomes.read(observation.state, observation.value)
                previous = last_states.get(arm, NO_STATE)
                if observation.previous_state is not None:
                    previous, _ = outcomes.read_state(observation.previous_state, "previous_state")
                elif "previous_state" in observation.model_fields_set:
                    previous = NO_STATE
            except BadOutcome as error:
                faults.append(error.at(f"#/observations/{index}"))
                continue
            last_states[arm] = state
            number = experiment.progress.imported + index + 1
            records.append(HistoryRecord(number, round_, now, arm, state, value, previous))
        if faults:
            raise refuse_faults(faults)
        return records
