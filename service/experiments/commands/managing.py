"""An operator's changes to a live experiment. What was learned stays."""

from abc import abstractmethod
from typing import Any

from service.core.analysis.ranking import ranking
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment, Reporting
from service.experiments.refusals import Cause, Refusal
from service.experiments.reporting.views import describe_experiment
from service.experiments.schemas.requests import ArmChanges, ExperimentChanges, NewArms


class _SettingsChange(Command[dict[str, Any]]):
    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, Any]:
        arms = self._change(experiment)
        unit.changed_arms.update(arms)
        unit.changed_usage.update(arms)
        unit.changed = unit.changed_settings = True
        return describe_experiment(experiment.settings, experiment.bandit.round)

    @abstractmethod
    def _change(self, experiment: Experiment) -> list[int]:
        """Makes the change, and returns the arms that it touched."""


class ChangeExperiment(_SettingsChange):
    def __init__(self, changes: ExperimentChanges) -> None:
        self._changes = changes

    def _change(self, experiment: Experiment) -> list[int]:
        changes, settings, bandit = self._changes, experiment.settings, experiment.bandit
        if changes.policy is not None:
            settings.policy = settings.definition.checked_policy(changes.policy, bandit.active_arms)
            settings.policy_arms = bandit.active_arms
            bandit.set_policy(experiment.build_policy())
        if "description" in changes.model_fields_set:
            settings.description = changes.description
        if changes.status is not None and changes.status != settings.status:
            settings.status = changes.status
            settings.frozen_order = ranking(bandit) if changes.status == "frozen" else []
        return []


class AddArms(_SettingsChange):
    """Names that exist already are left as they are, so a retry is harmless."""

    def __init__(self, request: NewArms) -> None:
        self._names = request.names
        self.items = len(request.names)

    def _change(self, experiment: Experiment) -> list[int]:
        names = experiment.settings.arm_names
        new = [name for name in self._names if name not in experiment.positions]
        experiment.definition.check_size(len(names) + len(new), "#/names")
        names += new
        experiment.index_names()
        experiment.bandit.add_arms(len(new))
        experiment.reporting += [Reporting() for _ in new]
        return [experiment.positions[name] for name in new]


class ChangeArms(_SettingsChange):
    def __init__(self, request: ArmChanges) -> None:
        self._request = request
        self.items = len(request.names)

    def _change(self, experiment: Experiment) -> list[int]:
        settings, bandit = experiment.settings, experiment.bandit
        positions = experiment.positions_of(self._request.names, "#/names")
        restoring = self._request.status == "active"
        retired = settings.retired - {*positions} if restoring else settings.retired | {*positions}
        if (left := len(bandit.arms) - len(retired)) < bandit.plays:
            raise Refusal(
                Cause.TOO_FEW_ARMS,
                f"A decision needs {bandit.plays} of the arms and this would leave {left} active. "
                "Add or restore an arm first.",
            )
        settings.retired = retired
        bandit.set_active(positions, restoring)
        return positions
