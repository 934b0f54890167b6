"""Putting a decision in the log, whether the server or a client made it."""

import orjson

from service.core.decision import Context, Decision
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.commands.waiting import claim_waiting_events
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND, DecisionRecord, pack_arms


def want_open_decision(experiment: Experiment, unit: UnitOfWork, hash_: str | None) -> None:
    """Call it from `want_decisions`, having wanted the subject in `want_keys`."""
    subject = unit.subjects.get(hash_ or "")
    if subject is not None and experiment.definition.unit == "subject":
        unit.wanted_decisions.add(subject.round)


def open_decision(
    experiment: Experiment, unit: UnitOfWork, hash_: str | None
) -> DecisionRecord | None:
    """Where subjects are the unit, the subject's decision if its window is still open."""
    if experiment.definition.unit != "subject" or hash_ not in unit.subjects:
        return None
    decision = unit.decisions.get(unit.subjects[hash_].round)
    is_open = decision and not experiment.progress.windows.is_over(decision, unit.now)
    return decision if is_open else None


def deadline_of_next(experiment: Experiment, unit: UnitOfWork) -> int | None:
    return None if experiment.window is None else unit.now + experiment.window


def log_decision(
    experiment: Experiment,
    unit: UnitOfWork,
    decision: Decision,
    holdout: bool,
    subject: str | None = None,
    context: Context | None = None,
    client_id: str | None = None,
) -> DecisionRecord:
    """Logs a decision that the bandit has just served, and opens its window.

    `subject` is a hash, whose row must have been wanted if the experiment tracks subjects.
    """
    progress, excluded = experiment.progress, decision.excluded
    record = DecisionRecord(
        decision.round,
        decision.at,
        decision.deadline,
        decision.arms,
        decision.play_numbers,
        decision.explored is not None,
        holdout,
        subject,
        decision.source,
        pack_arms(frozenset(excluded)) if excluded else None,
        decision.propensities,
        decision.version,
        client_id,
    )
    unit.decisions[record.round] = record
    unit.new_decisions.append(record)
    unit.changed_usage.update(decision.arms)
    if decision.challenger is not None:
        unit.changed_usage.update((decision.challenger,), excluded)
    if context or excluded:
        if context:
            unit.new_contexts[record.round] = orjson.dumps(context).decode()
        size = len(unit.new_contexts.get(record.round, "")) + 20 * len(excluded)
        progress.largest_entry = max(progress.largest_entry, size)
    if decision.deadline is not None:
        progress.windows.open(record.round, decision.deadline)
    if subject is not None and (experiment.tracks_subjects or subject in unit.subjects):
        _note_visit(experiment, unit, subject, record)
    progress.last_decision_at = unit.now
    unit.changed = True
    return record


def _note_visit(
    experiment: Experiment, unit: UnitOfWork, hash_: str, decision: DecisionRecord
) -> None:
    subject, sticky_seconds = unit.subject_to_change(hash_), experiment.definition.sticky_seconds
    subject.round = decision.round
    if sticky_seconds is not None and unit.now >= subject.sticky_until:
        subject.arms, subject.propensities = list(decision.arms), decision.propensities
        subject.sticky_until = unit.now + round(sticky_seconds * SECOND)
    subject.needed_until = max(subject.needed_until, subject.sticky_until, decision.deadline or 0)
    if subject.waiting:
        claim_waiting_events(experiment, unit, subject, decision)
