"""Putting a decision in the log and on its subject's record, whoever made it."""

from collections.abc import Collection, Iterator, Sequence

import orjson

from service.core.decision import Context, Decision
from service.core.statistics.subjects import Returns
from service.experiments.commands.events import claim_waiting_events, want_waiting_events
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import ContextRecord, DecisionRecord, Subject, pack_arms

_MOST_ARMS_HELD = 100_000
_RETURNS_PER_WRITE = 8
_MOST_SUBJECTS_COUNTED = 2_000

Visit = tuple[Decision, bool, str | None, Context | None, str | None]
"""A decision; whether it is the holdout's; its subject's hash; its context; its client's id."""


def want_subjects(experiment: Experiment, unit: UnitOfWork, hashes: Collection[str]) -> None:
    """Call it from `want_keys`, for subjects that may get a decision."""
    unit.subjects.wanted.update(hashes)
    if experiment.definition.unit == "subject":
        want_waiting_events(experiment, unit, hashes)


def want_enrolments(experiment: Experiment, unit: UnitOfWork, hashes: Collection[str]) -> None:
    """Call it from `want_decisions`, for the decisions that those subjects are enrolled under."""
    if hashes and experiment.definition.unit == "subject":
        subjects = filter(None, map(unit.subjects.get, hashes))
        pruned = experiment.progress.pruned_round
        unit.decisions.wanted.update(each.round for each in subjects if each.round > pruned)


def enrolment_ends(experiment: Experiment, unit: UnitOfWork, subject: Subject) -> int | None:
    """When its stickiness and its window are both over. Without stickiness, it never ends."""
    if not experiment.stickiness:
        return None
    ends, decision = subject.decided_at + experiment.stickiness, unit.decisions.get(subject.round)
    if decision is None or experiment.progress.windows.is_over(decision, unit.now):
        return ends
    return max(ends, (decision.deadline or 0) + 1)


def enrolment_stands(experiment: Experiment, unit: UnitOfWork, subject: Subject) -> bool:
    """Under `unit: subject`, whether the subject has a decision that it must keep."""
    ends = enrolment_ends(experiment, unit, subject)
    return subject.round > 0 and (ends is None or unit.now < ends)


def count_return(experiment: Experiment, unit: UnitOfWork, hash_: str) -> None:
    """Counts a visit that adds no round, to find a name that many people share.

    Visits are stored several at a time, so that most of them cost no write.
    """
    unstored, progress = experiment.unstored_returns, experiment.progress
    unstored[hash_] += 1
    if unstored[hash_] == _RETURNS_PER_WRITE:
        subject = unit.subject_to_change(hash_)
        subject.visits += unstored.pop(hash_)
        progress.most_visits = max(progress.most_visits, subject.visits)
        unit.changed = True
    elif len(unstored) > _MOST_SUBJECTS_COUNTED:
        unstored.clear()


def deadline_of_next(experiment: Experiment, unit: UnitOfWork) -> int | None:
    return None if experiment.window is None else unit.now + experiment.window


def parts_of(experiment: Experiment, hashes: Sequence[str | None]) -> Iterator[slice]:
    """Cuts a batch where it must be logged before it goes on.

    A subject's return depends on the log of its first visit. And until it is logged, each
    decision holds a set of excluded arms, which may be large.
    """
    seen: set[str] = set()
    start, longest = 0, max(_MOST_ARMS_HELD // len(experiment.bandit.arms), 1)
    for index, hash_ in enumerate(hashes):
        if hash_ in seen or index - start == longest:
            yield slice(start, index)
            start, seen = index, set()
        if hash_ is not None:
            seen.add(hash_)
    yield slice(start, len(hashes))


def log_decisions(
    experiment: Experiment, unit: UnitOfWork, visits: Sequence[Visit], *, has_subjects: bool
) -> list[DecisionRecord]:
    """Logs decisions that the bandit has served, for different subjects, and opens their windows.

    `has_subjects` says that the subjects' rows were wanted, and are to be kept up to date.
    """
    if not visits:
        return []
    progress, measures = experiment.progress, experiment.measures
    records = [
        DecisionRecord(
            each.round,
            each.at,
            each.deadline,
            each.arms,
            each.play_numbers,
            each.explored is not None,
            holdout,
            hash_,
            each.source,
            pack_arms(frozenset(each.excluded)) if each.excluded else None,
            each.propensities,
            each.version,
            client_id,
        )
        for each, holdout, hash_, _, client_id in visits
    ]
    unit.decisions.add_all(records)
    used = unit.changed_usage
    for record, (decision, _, hash_, context, _) in zip(records, visits, strict=True):
        used.update(decision.arms)
        if decision.challenger is not None:
            used.add(decision.challenger)
            used.update(decision.excluded)
        subject = unit.subject_to_change(hash_) if hash_ is not None and has_subjects else None
        if measures:
            measures.enrol(record, context, subject)
        if context:
            unit.contexts.add(ContextRecord(record.round, orjson.dumps(context).decode()))
        if decision.deadline is not None:
            progress.windows.open(record.round, decision.deadline)
        if subject is not None:
            _note_visit(experiment, unit, subject, record)
    progress.last_decision_at = unit.now
    unit.changed = True
    return records


def _note_visit(
    experiment: Experiment, unit: UnitOfWork, subject: Subject, decision: DecisionRecord
) -> None:
    if experiment.definition.unit == "subject":
        subject.enrol(decision)
        if subject.hash in unit.waiting:
            claim_waiting_events(experiment, unit, decision)
    elif unit.now >= subject.sticky_until:
        subject.round = decision.round
        if subject.holdout != decision.holdout:
            subject.holdout, subject.closed_plays, subject.reward = decision.holdout, 0, 0.0
        if experiment.stickiness:
            subject.arms, subject.propensities = list(decision.arms), decision.propensities
            subject.sticky_until, subject.visits = unit.now + experiment.stickiness, 1
            experiment.bandit.statistic(Returns).count(subject.arms[0], subject.round, 0)
    elif subject.visits:  # An earlier release did not count the visit that made a promise.
        experiment.bandit.statistic(Returns).count(subject.arms[0], subject.round, subject.visits)
        subject.visits += 1
    subject.needed_until = max(subject.needed_until, subject.sticky_until, decision.deadline or 0)
