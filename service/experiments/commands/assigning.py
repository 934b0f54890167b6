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
    Visit,
    count_return,
    deadline_of_next,
    enrolment_ends,
    enrolment_stands,
    log_decisions,
    parts_of,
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
from service.experiments.schemas.assignments import AssignmentsRequest
from service.experiments.schemas.fields import MAX_BATCH_PLAYS
from service.experiments.slates import Document, Slates, read_document

# Each version and set of exclusions has chances of its own, which take a pass over the arms.
_MOST_CHANCES = 250_000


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
    slate: Slate | None  # None for promised arms, which were drawn earlier.


class _Kind(NamedTuple):
    """What an assignment says was drawn. A request holds thousands of a few kinds."""

    version: int
    exclude: tuple[str, ...] | None
    arms: tuple[str, ...]
    holdout: bool | None
    promised: bool


class TakeAssignments(Command[dict[str, Any]]):
    def __init__(self, request: AssignmentsRequest) -> None:
        self._assignments = given = request.assignments
        self._ids: list[str] = given["id"]
        excluded = [tuple(names) if names else None for names in given["exclude"]]
        drawn = given["version"], excluded, map(tuple, given["arms"]), given["holdout"]
        self._kinds = list(zip(*drawn, given["promised"], strict=True))
        self._terms = {(kind[0], frozenset(kind[1] or ())) for kind in set(self._kinds)}
        self._hashes: list[str | None] = []
        self._plays = sum(map(len, given["arms"]))
        # More would never fit the writer's queue, and be told to retry for ever.
        self.items = self._plays if 0 < self._plays <= MAX_BATCH_PLAYS else 1

    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        if self._excess(experiment) is None:
            names = self._assignments["subject"]
            self._hashes = [name and experiment.subject_hash(name) for name in names]
            want_subjects(experiment, unit, {*filter(None, self._hashes)})
            unit.assignments.wanted.update(self._ids)
            unit.allocations.wanted.update(version for version, _ in self._terms)

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        want_enrolments(experiment, unit, {*filter(None, self._hashes)})

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, Any]:
        if not experiment.progress.allocation_version:  # Later, old versions are still owed a log.
            check_publishable(experiment)
        if excess := self._excess(experiment):
            raise invalid("#/assignments", f"{excess}; send them in smaller requests")
        new = [index for index, id_ in enumerate(self._ids) if id_ not in unit.assignments]
        logged: list[DecisionRecord] = []
        ignored = len(new) if experiment.settings.status == "shipped" else 0
        if new and not ignored:
            logged = self._log_all(experiment, unit, new)
        return {
            "accepted": len(logged),
            "duplicates": len(self._ids) - len(logged) - ignored,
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

    def _log_all(
        self, experiment: Experiment, unit: UnitOfWork, new: list[int]
    ) -> list[DecisionRecord]:
        """`new` are the positions of those that the log does not have."""
        checker, logged = _Checker(experiment, unit.allocations), list[DecisionRecord]()
        draws, ids = self._checked(checker, new), self._ids
        if len(set(ids)) < len(ids):
            new = sorted({ids[index]: index for index in reversed(new)}.values())
        columns = [self._assignments[field] for field in ("id", "at", "context", "enrolment")]
        rows = list(zip(self._hashes, map(draws.get, self._kinds), *columns, strict=True))
        rows = list(map(rows.__getitem__, new))
        with experiment.bandit.batch():
            for part in parts_of(experiment, [row[0] for row in rows]):
                logged += _log(experiment, unit, rows[part])
        for group in checker.groups.values():
            if group.draws:
                group.count_in(experiment.bandit.statistic(SampleCounts))
        unit.changed = True
        return logged

    def _checked(self, checker: "_Checker", new: list[int]) -> dict[tuple[Any, ...], _Draw]:
        draws: dict[tuple[Any, ...], _Draw] = {}
        faults: list[Fault] = []
        for index in new:
            try:
                kind = self._kinds[index]
                checker.check_names(self._ids[index], self._hashes[index], promised=kind[-1])
                if kind not in draws:
                    draws[kind] = checker.draw_of(_Kind(*kind))
            except BadOutcome as error:
                faults.append(error.at(f"#/assignments/{index}"))
        if faults:
            raise refuse_faults(faults)
        return draws

    def _standing(
        self, experiment: Experiment, unit: UnitOfWork, logged: list[DecisionRecord]
    ) -> list[dict[str, Any]]:
        """For each assignment that enrolled nobody just now, the enrolment that its subject has."""
        if experiment.definition.unit != "subject":
            return []
        new, names, found = {each.client_id for each in logged}, experiment.definition.arms, []
        for id_, hash_ in zip(self._ids, self._hashes, strict=True):
            if (
                id_ in new
                or (subject := unit.subjects.get(hash_ or "")) is None
                or not subject.round
            ):
                continue
            ends = enrolment_ends(experiment, unit, subject)
            found.append(
                {
                    "id": id_,
                    "arms": [names[arm] for arm in subject.arms[: experiment.bandit.plays]],
                    "holdout": bool(subject.holdout),
                    "enrolment": max(subject.local_enrolments - 1, 0),
                    "seconds": None if ends is None else max(ends - unit.now, 0) / SECOND,
                }
            )
        return found


def _log(experiment: Experiment, unit: UnitOfWork, rows: list[Any]) -> list[DecisionRecord]:
    """Plays the rounds of assignments for different subjects."""
    visits, taken = list[Visit](), list[AssignmentRecord]()
    by_subject, record = experiment.definition.unit == "subject", experiment.bandit.record
    now, deadline = unit.now, deadline_of_next(experiment, unit)
    for hash_, draw, id_, made_at, context, enrolment in rows:
        subject = unit.subjects.get(hash_) if hash_ else None
        at = now if made_at is None else microseconds_of(made_at)
        at = at if 0 <= at <= now else now  # The client's clock may be wrong.
        if by_subject and subject and _is_enrolled(experiment, unit, subject, enrolment, at):
            count_return(experiment, unit, hash_)
            taken.append(AssignmentRecord(id_, subject.round, now))
            continue
        if hash_ and enrolment is not None:
            unit.subject_to_change(hash_).local_enrolments = enrolment + 1
        group, arms, holdout, slate = draw
        # A returning subject draws the same numbers again, so only a first visit is a fresh trial.
        if slate and not (subject and subject.round):
            group.draws.append(draw)
        decision = record(slate or _promised(arms, subject), None, group.excluded, at, deadline)
        visits.append((decision, holdout, hash_, context, id_))
        taken.append(AssignmentRecord(id_, decision.round, now))
    unit.assignments.add_all(taken)
    return log_decisions(experiment, unit, visits, has_subjects=True)


def _is_enrolled(
    experiment: Experiment, unit: UnitOfWork, subject: Subject, enrolment: int | None, at: int
) -> bool:
    """Whether the subject's earlier enrolment stands against this one."""
    # The same number draws the same arms again, and counting such returns would favour an arm.
    if enrolment is not None and enrolment < subject.local_enrolments:
        return True
    if not enrolment_stands(experiment, unit, subject):
        return False
    # A local decision's window runs from its upload, but its client may time it from the decision.
    earlier = unit.decisions.get(subject.round)
    if experiment.stickiness and earlier is not None and earlier.source == "local":
        return at < subject.decided_at + max(experiment.stickiness, experiment.window or 0)
    return True


def _promised(arms: list[int], subject: Subject | None) -> Slate:
    is_known = subject is not None and arms == subject.arms[: len(arms)]
    return Slate(arms, None, subject.propensities if subject and is_known else None, "promise")


class _Checker:
    """Checks assignments against the versions that they name. It raises BadOutcome."""

    def __init__(self, catalogue: Catalogue, versions: Mapping[int, AllocationRecord]) -> None:
        self._catalogue = catalogue
        self._by_subject = catalogue.definition.unit == "subject"
        self._versions = versions
        self.groups: dict[tuple[int, frozenset[str]], _Group] = {}

    def check_names(self, id_: str, subject: str | None, promised: bool) -> None:
        if self._by_subject and subject is None:
            raise BadOutcome("subject", "this experiment counts subjects, so give one")
        if promised and subject is None:
            raise BadOutcome("subject", "a promise is to a subject, so give one")
        if promised and self._by_subject:
            raise BadOutcome("promised", "with the `unit` subject, a return is not uploaded")
        if self._catalogue.round_of(id_) or id_ == UNENROLLED_ID:
            raise BadOutcome("id", "ids of that form name the server's own decisions")

    def draw_of(self, kind: _Kind) -> _Draw:
        terms = kind.version, frozenset(kind.exclude or ())
        if terms not in self.groups:
            self.groups[terms] = self._group(self._document(kind.version), terms[1])
        return _draw(self.groups[terms], kind)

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


def _draw(group: _Group, kind: _Kind) -> _Draw:
    names, holdout, slates = kind.arms, bool(kind.holdout), group.slates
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
    if kind.promised:
        return _Draw(group, arms, holdout, None)
    if not slates.is_possible(indices, holdout):
        side = "its holdout" if holdout else "a decision outside a holdout"
        raise BadOutcome("arms", f"that version never gives these arms to {side}")
    return _Draw(
        group,
        arms,
        holdout,
        Slate(arms, None, slates.propensities(indices), "local", kind.version),
    )
