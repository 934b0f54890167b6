"""Logging decisions that clients made: each id once, and all or nothing."""

from service.core.decision import Slate
from service.core.statistics.sample_counts import SampleCounts
from service.experiments.commands.recording import (
    deadline_of_next,
    log_decision,
    open_decision,
    want_open_decision,
)
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.local.checking import Checker, Draw
from service.experiments.local.publishing import check_publishable
from service.experiments.outcomes import BadOutcome
from service.experiments.records import DecisionRecord, microseconds_of
from service.experiments.refusals import Fault, invalid, refuse_faults
from service.experiments.schemas.assignments import Assignment, AssignmentsRequest
from service.experiments.schemas.fields import MAX_BATCH_PLAYS

# Each version and set of exclusions has chances of its own, which take a pass over the arms.
_MOST_CHANCES = 250_000
_MOST_PLAYS_KEPT = 10_000


class TakeAssignments(Command[dict[str, int]]):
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
            unit.wanted_subjects.update(self._hashes.values())
            unit.wanted_assignments.update(each.id for each in self._assignments)
            unit.wanted_allocations.update(version for version, _ in self._terms)

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        if experiment.definition.unit == "subject":
            for hash_ in self._hashes.values():
                want_open_decision(experiment, unit, hash_)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, int]:
        if not experiment.progress.allocation_version:  # Later, old versions are still owed a log.
            check_publishable(experiment)
        if excess := self._excess(experiment):
            raise invalid("#/assignments", f"{excess}; send them in smaller requests")
        checker, first_round = Checker(experiment, unit.allocations), experiment.bandit.round
        for assignment, draw in self._check(experiment, unit, checker):
            if assignment.id not in unit.assignments:
                round_ = _log(
                    experiment, unit, assignment, draw, self._hashes.get(assignment.subject)
                )
                unit.assignments[assignment.id] = round_
                unit.new_assignments.append((assignment.id, round_))
                unit.changed = True
        for group in checker.groups.values():
            if group.draws:
                group.count_in(experiment.bandit.statistic(SampleCounts))
        accepted = experiment.bandit.round - first_round
        if accepted and experiment.definition.unit != "subject":
            _keep_for_rewards(experiment, unit.new_decisions[-accepted:])
        return {"accepted": accepted, "duplicates": len(self._assignments) - accepted}

    def _excess(self, experiment: Experiment) -> str | None:
        if self._plays > MAX_BATCH_PLAYS:
            return f"a request holds {MAX_BATCH_PLAYS:,} plays"
        most = _MOST_CHANCES // len(experiment.settings.arm_names)
        if len(self._terms) > most:
            return (
                f"with this many arms, a request holds {most:,} different versions and exclusions"
            )
        return None

    def _check(
        self, experiment: Experiment, unit: UnitOfWork, checker: Checker
    ) -> list[tuple[Assignment, Draw]]:
        """Those that are not yet in the log."""
        needs_subject = experiment.definition.unit == "subject"
        checked = []
        faults: list[Fault] = []
        for index, assignment in enumerate(self._assignments):
            if assignment.id in unit.assignments:
                continue
            try:
                if needs_subject and assignment.subject is None:
                    raise BadOutcome("subject", "this experiment counts subjects, so give one")
                if experiment.round_of(assignment.id):
                    raise BadOutcome("id", "ids of that form name the server's own decisions")
                checked.append((assignment, checker.draw_of(assignment)))
            except BadOutcome as error:
                faults.append(error.at(f"#/assignments/{index}"))
        if faults:
            raise refuse_faults(faults)
        return checked


def _keep_for_rewards(experiment: Experiment, decisions: list[DecisionRecord]) -> None:
    """Clients send rewards right behind their assignments, which then need not be read back."""
    uploaded, room = experiment.progress.uploaded, _MOST_PLAYS_KEPT // experiment.bandit.plays
    if len(uploaded) + len(decisions) > room:
        uploaded.clear()
    uploaded.update((each.client_id, each) for each in decisions[:room] if each.client_id)


def _log(
    experiment: Experiment, unit: UnitOfWork, assignment: Assignment, draw: Draw, hash_: str | None
) -> int:
    """The round that the id now names. A subject with an open window keeps its first decision."""
    if hash_ is not None and (first := open_decision(experiment, unit, hash_)):
        return first.round
    # A returning subject draws the same numbers again, so only its first visit is a fresh trial.
    if hash_ is None or not unit.subject_to_change(hash_).round:
        draw.group.draws.append(draw)
    at = unit.now if assignment.at is None else microseconds_of(assignment.at)
    if not 0 <= at <= unit.now:  # The client's clock is wrong.
        at = unit.now
    slate = Slate(draw.arms, None, draw.propensities, "local", assignment.version)
    deadline = deadline_of_next(experiment, unit)
    decision = experiment.bandit.record(slate, None, draw.group.excluded, at, deadline)
    log_decision(experiment, unit, decision, draw.holdout, hash_, assignment.context, assignment.id)
    return decision.round
