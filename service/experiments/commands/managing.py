"""Changes to a live experiment. What was learned stays, and each change is recorded."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any

from service.core.decision import Decision
from service.core.statistics.in_flight import InFlight
from service.experiments import revising
from service.experiments.commands.closing import drop_open_windows
from service.experiments.commands.unit_of_work import Answer, Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.principal import SERVICE
from service.experiments.records import ChangeRecord
from service.experiments.reporting.report import assess
from service.experiments.reporting.views import describe_experiment
from service.experiments.schemas.definition import (
    ADJUSTABLE_PARTS,
    Adjustable,
    Definition,
    ExperimentChanges,
)
from service.experiments.schemas.requests import ArmChanges, NewArms
from service.experiments.settings import Breach, Settings

View = dict[str, Any]

_SHARES = {"min_share", "max_share"}
_FIELD_KINDS = [
    name for name in (*Adjustable.model_fields, *ADJUSTABLE_PARTS) if name not in _SHARES
]
CHANGE_KINDS = ("arms_added", "arms_restored", "arms_retired", "status", "shares", *_FIELD_KINDS)

_PLAYS_LOOKED_BACK = 1_000
# Tabulating a Markov family can take a second. As this many items it gets its own transaction.
_ITEMS_OF_A_MODEL = 6_000


class _Revision(Command[Answer]):
    """If it starts the counting of plays in flight, those are found among the latest."""

    _may_count_in_flight = False
    _recent = range(0)

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        bandit, self._recent = experiment.bandit, range(0)
        if self._may_count_in_flight and InFlight not in bandit.statistics:
            first = bandit.round - _PLAYS_LOOKED_BACK // bandit.plays
            self._recent = range(max(first, experiment.progress.pruned_round) + 1, bandit.round + 1)
            unit.decisions.wanted.update(self._recent)

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        for round_ in self._recent:
            unit.rewards.wanted.update((arm, round_) for arm in unit.decisions[round_].arms)

    def _enact(self, experiment: Experiment, unit: UnitOfWork, new: Settings) -> None:
        _enact(experiment, unit, new, self.caller.name, self._recent)


class _Change(_Revision[View]):
    def apply(self, experiment: Experiment, unit: UnitOfWork) -> View:
        self._enact(experiment, unit, self._next_settings(experiment, unit))
        return describe_experiment(experiment.settings, experiment.bandit.round)

    @abstractmethod
    def _next_settings(self, experiment: Experiment, unit: UnitOfWork) -> Settings: ...


class ChangeExperiment(_Change):
    def __init__(self, changes: ExperimentChanges) -> None:
        self._changes = changes
        self._may_count_in_flight = bool(changes.policy or changes.max_pending)
        self.items = _ITEMS_OF_A_MODEL if changes.model else 1

    def _next_settings(self, experiment: Experiment, unit: UnitOfWork) -> Settings:
        changes, names = self._changes, self._changes.winners
        return revising.with_status(
            revising.patched(experiment.settings, changes),
            changes.status,
            None if names is None else experiment.positions_of(names, "#/winners"),
            lambda: assess(experiment, unit.now).order,
        )


class AddArms(_Change):
    """Names that exist already are left as they are, so a retry is harmless."""

    def __init__(self, request: NewArms) -> None:
        self._request = request
        self.items = len(request.names)

    def _next_settings(self, experiment: Experiment, unit: UnitOfWork) -> Settings:
        return revising.with_new_arms(experiment.settings, self._request)


class ChangeArms(_Change):
    def __init__(self, request: ArmChanges) -> None:
        self._request = request
        self.items = len(request.names)

    def _next_settings(self, experiment: Experiment, unit: UnitOfWork) -> Settings:
        old, named = experiment.settings, {*experiment.positions_of(self._request.names, "#/names")}
        if self._request.status == "retired":
            return revising.revised(old, old.definition, old.retired | named)
        new = revising.revised(old, old.definition, old.retired - named)
        new.restored = old.restored | (old.retired & named)
        return new


class PutDefinition(_Revision[View]):
    """Makes the live definition match, and answers with the `experiment` and the `changes`."""

    _may_count_in_flight = True

    def __init__(self, definition: Definition, dry_run: bool = False) -> None:
        self._definition = definition
        self._dry_run = dry_run
        has_transitions = getattr(definition.model, "transitions", None) is not None
        self.items = _ITEMS_OF_A_MODEL if has_transitions else len(definition.arms)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> View:
        new = revising.matching(experiment.settings, self._definition)
        found = revising.differences(experiment.settings, new)
        if found and not self._dry_run:
            self._enact(experiment, unit, new)
        return {
            "experiment": describe_experiment(experiment.settings, experiment.bandit.round),
            "changes": [
                {"field": field, "before": before, "after": after}
                for field, (before, after) in found.items()
            ],
        }


def retire_for(experiment: Experiment, unit: UnitOfWork, arm: int, breach: Breach) -> None:
    """Retires an arm for a guardrail. PUT leaves it retired, and a person can restore it.

    Raises a Refusal, having changed nothing, if too few would be left or it is shipped.
    """
    old = experiment.settings
    new = revising.revised(old, old.definition, old.retired | {arm})
    new.retired_for[arm] = breach
    _enact(experiment, unit, new, SERVICE.name)


def _enact(
    experiment: Experiment,
    unit: UnitOfWork,
    new: Settings,
    by: str | None,
    recent: range = range(0),
) -> None:
    old, bandit, progress = experiment.settings, experiment.bandit, experiment.progress
    if new.status == "shipped":
        drop_open_windows(experiment, unit)
    if new.definition.holdout != old.definition.holdout:
        new.holdout_rounds = [*old.holdout_rounds, bandit.round]
    added = (new.definition.metrics or {}).keys() - (old.definition.metrics or {}).keys()
    new.metric_rounds = old.metric_rounds | dict.fromkeys(added, bandit.round)
    experiment.adopt(new)
    changed_arms = {*range(len(old.arm_names), len(new.arm_names)), *(old.retired ^ new.retired)}
    unit.changed_arms |= changed_arms
    unit.changed_usage |= changed_arms
    for statistic in experiment.unstored_statistics():
        since = bandit.round if bandit.round or progress.imported else -1
        if isinstance(statistic, InFlight) and recent.stop:
            since = recent.start - 1
            for decision in _unanswered(experiment, unit, range(since + 1, bandit.round + 1)):
                statistic.served(decision)
        experiment.store_statistic(statistic, since)
    for kind, detail in _changes(old, new):
        progress.changes += 1
        change = ChangeRecord(progress.changes, bandit.round, unit.now, kind, detail | {"by": by})
        unit.changes.add(change)
        experiment.note_change(change)
    unit.changed = unit.changed_settings = True


def _unanswered(experiment: Experiment, unit: UnitOfWork, rounds: range) -> Iterator[Decision]:
    for record in map(unit.decisions.__getitem__, rounds):
        if experiment.progress.windows.is_over(record, 0):
            continue
        for arm, play in zip(record.arms, record.play_numbers, strict=True):
            if (arm, record.round) not in unit.rewards:
                at, deadline = record.created_at, record.deadline
                yield Decision(record.round, [arm], [play], None, None, at=at, deadline=deadline)


def _changes(old: Settings, new: Settings) -> Iterator[tuple[str, View]]:
    """The kind and the detail of each entry for the record. A replay takes arms in this order."""
    names = new.arm_names
    if added := names[len(old.arm_names) :]:
        yield "arms_added", {"arms": added}
    if restored := sorted(old.retired - new.retired):
        yield "arms_restored", {"arms": [names[arm] for arm in restored]}
    if retired := sorted(new.retired - old.retired):
        reason = breach.reason if (breach := new.retired_for.get(retired[0])) else None
        yield "arms_retired", {"arms": [names[arm] for arm in retired], "reason": reason}
    # Retiring a frozen leader changes what the freeze serves, so that is recorded too.
    if (old.status, _served(old)) != (new.status, _served(new)):
        yield "status", {"before": old.status, "after": new.status, "arms": _served(new)}
    for field, (before, after) in (found := revising.differences(old, new)).items():
        if field in _FIELD_KINDS:
            yield field, {"before": before, "after": after}
    if found.keys() & _SHARES:
        before, after = (each.definition.model_dump(include=_SHARES) for each in (old, new))
        yield "shares", {"before": before, "after": after}


def _served(settings: Settings) -> list[str] | None:
    """The arms that a frozen or shipped experiment serves."""
    if settings.status not in ("frozen", "shipped"):
        return None
    active = (arm for arm in settings.frozen_order if arm not in settings.retired)
    arms = settings.winners or islice(active, settings.definition.plays)
    return [settings.arm_names[arm] for arm in arms]
