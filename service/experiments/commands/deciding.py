"""Making decisions."""

from collections.abc import Set
from typing import Any

import orjson

from service.core.bandit import NOBODY
from service.experiments.commands.serving import assign, in_holdout
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND, DecisionRecord, Subject
from service.experiments.refusals import Cause, Refusal, invalid, refuse_faults
from service.experiments.reporting.views import describe_decision
from service.experiments.schemas.fields import MAX_BATCH_PLAYS
from service.experiments.schemas.requests import BatchRequest, DecisionRequest


class Decide(Command[bytes]):
    def __init__(self, request: DecisionRequest) -> None:
        self._request = request
        self._subject_hash: str | None = None
        self.items = 1 + len(request.exclude or ()) // 10

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        subject, definition = self._request.subject, experiment.definition
        if subject is not None and (definition.sticky_seconds or definition.holdout):
            self._subject_hash = experiment.digest(f"subject {subject}")
            unit.wanted_subjects.add(self._subject_hash)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bytes:
        excluded = _admit(experiment, self._request.exclude)
        subject = None
        if (hash_ := self._subject_hash) is not None:
            subject = unit.subjects.setdefault(hash_, Subject(hash_, []))
            unit.changed_subjects.add(hash_)
        return orjson.dumps(_decide(experiment, unit, excluded, subject))


class DecideBatch(Command[bytes]):
    def __init__(self, request: BatchRequest) -> None:
        self._request = request
        self.items = request.count + len(request.exclude or ()) // 10

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bytes:
        count, most = self._request.count, MAX_BATCH_PLAYS // experiment.bandit.plays
        if count > most:
            raise invalid("#/count", f"a batch holds 100,000 plays, so at most {most} decisions")
        excluded = _admit(experiment, self._request.exclude)
        items = [_decide(experiment, unit, excluded, None) for _ in range(count)]
        return orjson.dumps({"items": items})


def _admit(experiment: Experiment, exclude: list[str] | None) -> Set[int]:
    """Refuses a decision that cannot be made, or returns the active arms that it excludes."""
    if experiment.settings.status == "paused":
        raise Refusal(Cause.PAUSED, 'The experiment is paused. PATCH {"status": "running"} to it.')
    if not exclude:
        return NOBODY
    bandit = experiment.bandit
    excluded = set(experiment.positions_of(exclude, "#/exclude")) - experiment.settings.retired
    left = bandit.active_arms - len(excluded)
    if left < bandit.plays:
        detail = (
            f"a decision needs {bandit.plays} of the arms and this leaves {left}; exclude fewer"
        )
        raise refuse_faults([("#/exclude", detail)], Cause.TOO_MANY_EXCLUDED)
    return excluded


def _decide(
    experiment: Experiment, unit: UnitOfWork, excluded: Set[int], subject: Subject | None
) -> dict[str, Any]:
    holdout = in_holdout(experiment, subject)
    decision = assign(experiment, excluded, subject, holdout, unit.now)
    deadline = None
    if (window := experiment.definition.reward_window) is not None:
        deadline = unit.now + round(window.seconds * SECOND)
        experiment.progress.next_deadline = experiment.progress.next_deadline or deadline
    record = DecisionRecord(
        decision.round,
        unit.now,
        deadline,
        decision.arms,
        decision.play_numbers,
        decision.explored is not None,
        holdout,
        subject.hash if subject else None,
    )
    unit.new_decisions.append(record)
    unit.changed_usage.update(decision.arms, excluded)
    if decision.challenger is not None:
        unit.changed_usage.add(decision.challenger)
    unit.changed = True
    return describe_decision(experiment, record)
