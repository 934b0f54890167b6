"""An operator's changes to a live experiment. What was learned stays, and each is recorded."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

from service.core.analysis.ranking import ranking
from service.core.decision import Decision
from service.core.statistics.in_flight import InFlight
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import ChangeKind, ChangeRecord
from service.experiments.refusals import Cause, Fault, Refusal
from service.experiments.reporting.views import describe_experiment
from service.experiments.schemas import conflicts
from service.experiments.schemas.requests import ArmChanges, ExperimentChanges, NewArms

_PLAYS_LOOKED_BACK = 1_000


class _SettingsChange(Command[dict[str, Any]]):
    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, Any]:
        self._change(experiment, unit)
        unit.changed = unit.changed_settings = True
        return describe_experiment(experiment.settings, experiment.bandit.round)

    @abstractmethod
    def _change(self, experiment: Experiment, unit: UnitOfWork) -> None: ...


def _record(experiment: Experiment, unit: UnitOfWork, kind: ChangeKind, **detail: Any) -> None:
    experiment.progress.changes = number = experiment.progress.changes + 1
    unit.new_changes.append(ChangeRecord(number, experiment.bandit.round, unit.now, kind, detail))


def _record_arms(
    experiment: Experiment, unit: UnitOfWork, kind: ChangeKind, positions: list[int]
) -> None:
    if positions:
        unit.changed_arms.update(positions)
        unit.changed_usage.update(positions)
        _record(experiment, unit, kind, arms=[experiment.settings.arm_names[p] for p in positions])


class ChangeExperiment(_SettingsChange):
    def __init__(self, changes: ExperimentChanges) -> None:
        self._changes = changes
        self._recent = range(0)

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        """If the change starts to count plays in flight, those are found among the latest."""
        bandit, changes = experiment.bandit, self._changes
        if (changes.policy or changes.max_pending) and InFlight not in bandit.statistics:
            first = bandit.round - _PLAYS_LOOKED_BACK // bandit.plays
            self._recent = range(max(first, experiment.progress.pruned_round) + 1, bandit.round + 1)
            unit.wanted_decisions.update(self._recent)

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        for round_ in self._recent:
            unit.wanted_rewards.update((arm, round_) for arm in unit.decisions[round_].arms)

    def _change(self, experiment: Experiment, unit: UnitOfWork) -> None:
        changes, settings, bandit = self._changes, experiment.settings, experiment.bandit
        options, given = settings.options, changes.model_fields_set
        conflicts.refuse(self._conflicts(experiment))
        before = _recorded_fields(experiment)
        if changes.policy is not None:
            arms = settings.policy_arms = bandit.active_arms
            settings.policy = settings.definition.policy_with_defaults(changes.policy, arms)
            bandit.set_policy(experiment.build_policy())
        if "description" in given:
            settings.description = changes.description
        for name in given & {"min_share", "max_share", "max_pending"}:
            setattr(options, name, getattr(changes, name))
        if changes.reward_window is not None:
            options.window_seconds = changes.reward_window.seconds
        if changes.status is not None and changes.status != settings.status:
            settings.status = changes.status
            settings.frozen_order = ranking(bandit, unit.now) if changes.status == "frozen" else []
        experiment.apply_options()
        self._start_statistics(experiment, unit)
        for kind, after in _recorded_fields(experiment).items():
            if after != before[kind]:
                _record(experiment, unit, kind, before=before[kind], after=after)

    def _conflicts(self, experiment: Experiment) -> Iterator[Fault]:
        changes, options, bandit = self._changes, experiment.settings.options, experiment.bandit
        given = changes.model_fields_set
        if changes.policy is not None:
            yield from conflicts.policy_conflicts(
                experiment.definition, changes.policy, bandit.active_arms
            )
        if given & {"min_share", "max_share"}:
            least = (changes if "min_share" in given else options).min_share
            most = (changes if "max_share" in given else options).max_share
            yield from conflicts.share_conflicts(least, most, bandit.active_arms, bandit.plays)
        yield from conflicts.unknown_arms(
            changes.max_pending, experiment.positions, "#/max_pending"
        )
        if changes.reward_window is not None and options.window_seconds is None:
            yield "#/reward_window", "this experiment was created without one; create another"

    def _start_statistics(self, experiment: Experiment, unit: UnitOfWork) -> None:
        bandit, progress = experiment.bandit, experiment.progress
        for statistic in experiment.unstored_statistics():
            since = bandit.round if bandit.round or progress.imported else -1
            if isinstance(statistic, InFlight) and self._recent.stop:
                since = self._recent.start - 1
                for decision in _unanswered(experiment, unit, range(since + 1, bandit.round + 1)):
                    statistic.served(decision)
            experiment.store_statistic(statistic, since)


def _unanswered(experiment: Experiment, unit: UnitOfWork, rounds: range) -> Iterator[Decision]:
    for record in map(unit.decisions.__getitem__, rounds):
        if experiment.progress.windows.is_over(record, 0):
            continue
        for arm, play in zip(record.arms, record.play_numbers, strict=True):
            if (arm, record.round) not in unit.rewards:
                at, deadline = record.created_at, record.deadline
                yield Decision(record.round, [arm], [play], None, None, at=at, deadline=deadline)


def _recorded_fields(experiment: Experiment) -> dict[ChangeKind, Any]:
    settings, options = experiment.settings, experiment.settings.options
    return {
        "status": settings.status,
        "policy": settings.policy.model_dump(),
        "shares": {"min_share": options.min_share, "max_share": options.max_share},
        "max_pending": options.max_pending,
        "reward_window": {"seconds": options.window_seconds},
    }


class AddArms(_SettingsChange):
    """Names that exist already are left as they are, so a retry is harmless."""

    def __init__(self, request: NewArms) -> None:
        self._request = request
        self.items = len(request.names)

    def _change(self, experiment: Experiment, unit: UnitOfWork) -> None:
        settings, features = experiment.settings, self._request.arm_features or {}
        names = settings.arm_names
        new = [name for name in self._request.names if name not in experiment.positions]
        conflicts.refuse(
            conflicts.too_many_arms(experiment.definition, len(names) + len(new), "#/names"),
            conflicts.feature_conflicts(features, set(self._request.names), settings.policy),
        )
        if not new:
            return
        names += new
        experiment.index_names()
        positions = experiment.positions
        settings.arm_features |= {positions[name]: features[name] for name in features.keys() & new}
        experiment.bandit.add_arms(len(new))
        experiment.apply_options()
        _record_arms(experiment, unit, "arms_added", [positions[name] for name in new])


class ChangeArms(_SettingsChange):
    def __init__(self, request: ArmChanges) -> None:
        self._request = request
        self.items = len(request.names)

    def _change(self, experiment: Experiment, unit: UnitOfWork) -> None:
        settings, bandit = experiment.settings, experiment.bandit
        named = experiment.positions_of(self._request.names, "#/names")
        restoring = self._request.status == "active"
        positions = [arm for arm in named if (arm in settings.retired) == restoring]
        retired = settings.retired ^ set(positions)
        if (left := len(bandit.arms) - len(retired)) < bandit.plays:
            raise Refusal(
                Cause.TOO_FEW_ARMS,
                f"A decision needs {bandit.plays} of the arms and this would leave {left} active. "
                "Add or restore an arm first.",
            )
        settings.retired = retired
        bandit.set_active(positions, restoring)
        _record_arms(experiment, unit, "arms_restored" if restoring else "arms_retired", positions)
