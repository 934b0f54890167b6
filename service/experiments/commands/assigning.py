"""Logging decisions that clients made: each id once, and all or nothing."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from service.core.decision import Slate
from service.core.statistics.sample_counts import HOLDOUT, SampleCounts
from service.experiments.catalogue import Catalogue
from service.experiments.commands.allocating import check_publishable
from service.experiments.commands.recording import (
    count_return,
    deadline_of_next,
    enrolment_ends,
    enrolment_stands,
    log_decision,
    want_enrolments,
    want_subjects,
)
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.enrolment import UNENROLLED_ID
from service.experiments.experiment import Experiment
from service.experiments.outcomes import BadOutcome
from service.experiments.records import (
    SECOND,
    AllocationRecord,
    AssignmentRecord,
    DecisionRecord,
    Subject,
    microseconds_of,
)
from service.experiments.refusals import Fault, invalid, refuse_faults
from service.experiments.schemas.assignments import Assignment, AssignmentsRequest
from service.experiments.schemas.fields import MAX_BATCH_PLAYS
from service.experiments.slates import Document, Slates, read_document

# Each version and set of exclusions has chances of its own, which take a pass over the arms.
_MOST_CHANCES = 250_000
_MOST_PLAYS_KEPT = 10_000


@dataclass(slots=True)
class _Group:
    """Assignments of one version with the same exclusions, which all had the same chances."""

    slates: Slates
    index_of: dict[str, int]
    positions: list[int]  # By index.
    excluded: Set[int]  # Positions.
    draws: list["_Draw"] = field(default_factory=list)  # Those that are independent.

    def count_in(self, counts: SampleCounts) -> None:
        chances = {self.positions[index]: p for index, p in self.slates.chances().items()}
        logged = Counter(arm for draw in self.draws for arm in draw.arms)
        if self.slates.holdout_share:
            chances[HOLDOUT] = self.slates.holdout_share
            logged[HOLDOUT] = sum(draw.holdout for draw in self.draws)
        counts.add(len(self.draws), chances, logged)


class _Draw(NamedTuple):
    group: _Group
    arms: list[int]  # Positions.
    holdout: bool
    propensities: list[float] | None  # None for promised arms, which were drawn earlier.


class TakeAssignments(Command[dict[str, Any]]):
    def __init__(self, request: AssignmentsRequest) -> None:
        self._assignments = assignments = request.assignments
        self._terms = {(each.version, frozenset(each.exclude or ())) for each in assignments}
        self._hashes: dict[str | None, str] = {}
        self._plays = sum(len(each.arms) for each in assignments)
        # More would never fit the writer's queue, and be told to retry for ever.
        self.items = self._plays if 0 < self._plays <= MAX_BATCH_PLAYS else 1

    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        if self._excess(experiment) is None:
            names = {each.subject for each in self._assignments if each.subject is not None}
            self._hashes = {name: experiment.subject_hash(name) for name in names}
            want_subjects(experiment, unit, self._hashes.values())
            unit.assignments.wanted.update(each.id for each in self._assignments)
            unit.allocations.wanted.update(version for version, _ in self._terms)

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        want_enrolments(experiment, unit, self._hashes.values())

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, Any]:
        if not experiment.progress.allocation_version:  # Later, old versions are still owed a log.
            check_publishable(experiment)
        if excess := self._excess(experiment):
            raise invalid("#/assignments", f"{excess}; send them in smaller requests")
        logged: list[DecisionRecord] = []
        ignored = 0
        if experiment.settings.status == "shipped":
            ignored = sum(each.id not in unit.assignments for each in self._assignments)
        else:
            logged = self._log_all(experiment, unit)
        return {
            "accepted": len(logged),
            "duplicates": len(self._assignments) - len(logged) - ignored,
            "ignored": ignored,
            "standing": self._standing(experiment, unit, logged),
        }

    def _excess(self, experiment: Experiment) -> str | None:
        if self._plays > MAX_BATCH_PLAYS:
            return f"a request holds {MAX_BATCH_PLAYS:,} plays"
        most = _MOST_CHANCES // len(experiment.settings.arm_names)
        if len(self._terms) > most:
            return (
                f"with this many arms, a request holds {most:,} different versions and exclusions"
            )
        return None

    def _log_all(self, experiment: Experiment, unit: UnitOfWork) -> list[DecisionRecord]:
        checker, logged = _Checker(experiment, unit.allocations), []
        by_subject = experiment.definition.unit == "subject"
        for assignment, draw in self._checked(unit, checker):
            if assignment.id in unit.assignments:
                continue
            hash_ = self._hashes.get(assignment.subject)
            subject = unit.subjects.get(hash_) if hash_ else None
            at = unit.now if assignment.at is None else microseconds_of(assignment.at)
            at = at if 0 <= at <= unit.now else unit.now  # The client's clock may be wrong.
            if by_subject and subject and _is_enrolled(experiment, unit, subject, assignment, at):
                count_return(experiment, unit, subject.hash)
                round_ = subject.round
            else:
                logged.append(_log(experiment, unit, assignment, draw, hash_, at))
                round_ = logged[-1].round
            unit.assignments.add(AssignmentRecord(assignment.id, round_, unit.now))
            unit.changed = True
        for group in checker.groups.values():
            if group.draws:
                group.count_in(experiment.bandit.statistic(SampleCounts))
        if not by_subject:
            _keep_for_rewards(experiment, logged)
        return logged

    def _checked(self, unit: UnitOfWork, checker: "_Checker") -> list[tuple[Assignment, _Draw]]:
        """Those that are not yet in the log."""
        checked = []
        faults: list[Fault] = []
        for index, assignment in enumerate(self._assignments):
            try:
                if assignment.id not in unit.assignments:
                    checked.append((assignment, checker.draw_of(assignment)))
            except BadOutcome as error:
                faults.append(error.at(f"#/assignments/{index}"))
        if faults:
            raise refuse_faults(faults)
        return checked

    def _standing(
        self, experiment: Experiment, unit: UnitOfWork, logged: list[DecisionRecord]
    ) -> list[dict[str, Any]]:
        """For each assignment that enrolled nobody just now, the enrolment that its subject has."""
        if experiment.definition.unit != "subject":
            return []
        new, names, found = {each.client_id for each in logged}, experiment.definition.arms, []
        for assignment in self._assignments:
            subject = unit.subjects.get(self._hashes.get(assignment.subject, ""))
            if assignment.id in new or subject is None or not subject.round:
                continue
            ends = enrolment_ends(experiment, unit, subject)
            found.append(
                {
                    "id": assignment.id,
                    "arms": [names[arm] for arm in subject.arms[: experiment.bandit.plays]],
                    "holdout": bool(subject.holdout),
                    "enrolment": max(subject.local_enrolments - 1, 0),
                    "seconds": None if ends is None else max(ends - unit.now, 0) / SECOND,
                }
            )
        return found


def _is_enrolled(
    experiment: Experiment, unit: UnitOfWork, subject: Subject, assignment: Assignment, at: int
) -> bool:
    """Whether the subject's earlier enrolment stands against this one."""
    # The same number draws the same arms again, and counting such returns would favour an arm.
    if assignment.enrolment is not None and assignment.enrolment < subject.local_enrolments:
        return True
    if not enrolment_stands(experiment, unit, subject):
        return False
    # A local decision's window runs from its upload, but its client may time it from the decision.
    earlier = unit.decisions.get(subject.round)
    if experiment.stickiness and earlier is not None and earlier.source == "local":
        return at < subject.decided_at + max(experiment.stickiness, experiment.window or 0)
    return True


def _log(
    experiment: Experiment,
    unit: UnitOfWork,
    assignment: Assignment,
    draw: _Draw,
    hash_: str | None,
    at: int,
) -> DecisionRecord:
    subject = unit.subject_to_change(hash_) if hash_ else None
    slate = Slate(draw.arms, None, draw.propensities, "local", assignment.version)
    if draw.propensities is None:
        assert subject is not None
        is_known = draw.arms == subject.arms[: len(draw.arms)]
        slate = Slate(draw.arms, None, subject.propensities if is_known else None, "promise")
    elif subject is None or not subject.round:
        # A returning subject draws the same numbers again, so only a first visit is a fresh trial.
        draw.group.draws.append(draw)
    if subject is not None and assignment.enrolment is not None:
        subject.local_enrolments = assignment.enrolment + 1
    deadline = deadline_of_next(experiment, unit)
    decision = experiment.bandit.record(slate, None, draw.group.excluded, at, deadline)
    return log_decision(
        experiment,
        unit,
        decision,
        draw.holdout,
        hash_,
        assignment.context,
        has_subject=True,
        client_id=assignment.id,
    )


def _keep_for_rewards(experiment: Experiment, decisions: list[DecisionRecord]) -> None:
    """Clients send rewards right behind their assignments, which then need not be read back."""
    uploaded, room = experiment.progress.uploaded, _MOST_PLAYS_KEPT // experiment.bandit.plays
    if len(uploaded) + len(decisions) > room:
        uploaded.clear()
    uploaded.update((each.client_id, each) for each in decisions[:room] if each.client_id)


class _Checker:
    """Checks assignments against the versions that they name.

    It works out each distinct slate once, since a request holds thousands of a few kinds.
    """

    def __init__(self, catalogue: Catalogue, versions: Mapping[int, AllocationRecord]) -> None:
        self._catalogue = catalogue
        self._versions = versions
        self._draws: dict[tuple[object, ...], _Draw] = {}
        self.groups: dict[tuple[int, frozenset[str]], _Group] = {}

    def draw_of(self, assignment: Assignment) -> _Draw:
        """Raises BadOutcome, with the field at fault, if its version could not have made it."""
        by_subject, promised = self._catalogue.definition.unit == "subject", assignment.promised
        if assignment.subject is None and (by_subject or promised):
            needs = "this experiment counts subjects" if by_subject else "a promise is to a subject"
            raise BadOutcome("subject", f"{needs}, so give one")
        if by_subject and promised:
            raise BadOutcome("promised", "with the `unit` subject, a return is not uploaded")
        if self._catalogue.round_of(assignment.id) or assignment.id == UNENROLLED_ID:
            raise BadOutcome("id", "ids of that form name the server's own decisions")
        version, exclude = assignment.version, assignment.exclude or ()
        key = (version, assignment.holdout, promised, *assignment.arms, None, *exclude)
        draw = self._draws.get(key)
        if draw is None:
            terms = version, frozenset(exclude)
            if terms not in self.groups:
                self.groups[terms] = self._group(self._document(version), terms[1])
            draw = self._draws[key] = _draw(self.groups[terms], assignment)
        return draw

    def _document(self, version: int) -> Document:
        if version not in self._versions:
            raise BadOutcome("version", "the allocation has no such version, or it was pruned")
        document = read_document(self._versions[version].document)
        if document["status"] in ("paused", "shipped"):
            raise BadOutcome("version", f"the experiment was {document['status']} in that version")
        return document

    def _group(self, document: Document, exclude: Set[str]) -> _Group:
        position_of = self._catalogue.positions
        if unknown := [name for name in exclude if name not in position_of]:
            raise BadOutcome("exclude", f"the experiment has no arm {min(unknown)!r}")
        index_of = {name: index for index, name in enumerate(document["arms"])}
        positions = [position_of[name] for name in index_of]
        excluded = {index_of[name] for name in exclude if name in index_of}
        if len(index_of) - len(excluded) < document["plays"]:
            raise BadOutcome("exclude", "it leaves too few arms for a decision")
        slates = Slates(document, excluded)
        return _Group(slates, index_of, positions, frozenset(positions[arm] for arm in excluded))


def _draw(group: _Group, assignment: Assignment) -> _Draw:
    names, holdout, slates = assignment.arms, bool(assignment.holdout), group.slates
    if len(names) != slates.plays or len(set(names)) != slates.plays:
        raise BadOutcome("arms", f"a decision has {slates.plays} of the arms, none of them twice")
    if unknown := [name for name in names if name not in group.index_of]:
        raise BadOutcome("arms", f"that version has no active arm {unknown[0]!r}")
    if holdout and not slates.holdout_share:
        raise BadOutcome("holdout", "the experiment has no holdout")
    indices = [group.index_of[name] for name in names]
    arms = [group.positions[index] for index in indices]
    if not group.excluded.isdisjoint(arms):
        raise BadOutcome("arms", "one of them is also excluded")
    if assignment.promised:
        return _Draw(group, arms, holdout, None)
    if not slates.is_possible(indices, holdout):
        side = "its holdout" if holdout else "a decision outside a holdout"
        raise BadOutcome("arms", f"that version never gives these arms to {side}")
    return _Draw(group, arms, holdout, slates.propensities(indices))
