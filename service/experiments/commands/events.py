"""Taking events: what subjects did, summed into the rewards of their open decisions.

An event that comes before its subject's decision waits one window for it, as a row of its own.
"""

from collections.abc import Iterable

from service.core.observation import Arrival
from service.experiments.commands.learning import arrive, revise_open_reward
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.outcomes import BadOutcome
from service.experiments.records import (
    SECOND,
    DecisionRecord,
    EventRecord,
    PastDecision,
    RewardRecord,
    Subject,
    Tally,
    microseconds_of,
)
from service.experiments.refusals import Cause, Fault, invalid, refuse_faults
from service.experiments.schemas.events import EventsRequest
from service.experiments.schemas.fields import MAX_BATCH_PLAYS

EARLIEST_EVENT = 60 * SECOND
"""An event counts for a decision if it happened no longer than this before it."""

_EXPIRIES_PER_WINDOW = 16  # Waits end together, so that the experiment keeps few counts of them.


class TakeEvents(Command[dict[str, int]]):
    def __init__(self, request: EventsRequest) -> None:
        self._events = request.events
        self.items = len(request.events)
        self._hashes: dict[str, str] = {}
        self._rounds: set[int] = set()

    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        names = {event.subject for event in self._events}
        if len(names) * experiment.bandit.plays > MAX_BATCH_PLAYS:
            return  # `apply` refuses it, so nothing need be fetched.
        self._hashes = {name: experiment.subject_hash(name) for name in names}
        unit.subjects.wanted.update(self._hashes.values())
        unit.events.wanted.update(event.id for event in self._events)

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        subjects = map(unit.subjects.get, self._hashes.values())
        self._rounds = {subject.round for subject in subjects if subject and subject.round}
        unit.decisions.wanted |= self._rounds

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        for decision in filter(None, map(unit.decisions.get, self._rounds)):
            for arm, play in zip(decision.arms, decision.play_numbers, strict=True):
                if play <= experiment.reporting[arm].newest_play:
                    unit.rewards.wanted.add((arm, decision.round))

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, int]:
        accepted, now = 0, unit.now
        for event, value in zip(self._events, self._values(experiment), strict=True):
            if event.id not in unit.events:
                at = now if event.at is None else min(now, microseconds_of(event.at))
                record = EventRecord(event.id, now, value=value, at=at)
                unit.events.add(_take(experiment, unit, self._hashes[event.subject], record))
                accepted += 1
        if accepted:
            experiment.progress.last_reward_at = now
            unit.changed = True
        return {"accepted": accepted, "duplicates": len(self._events) - accepted}

    def _values(self, experiment: Experiment) -> list[float]:
        if experiment.definition.unit != "subject":
            raise invalid(
                "#/events",
                "events need an experiment whose `unit` is subject; send this one /rewards",
            )
        most = MAX_BATCH_PLAYS // experiment.bandit.plays
        if len({event.subject for event in self._events}) > most:
            raise invalid(
                "#/events", f"a request reaches 100,000 plays, so at most {most} subjects"
            )
        values: list[float] = []
        faults: list[Fault] = []
        for index, event in enumerate(self._events):
            try:
                values.append(experiment.outcomes.read_event(event.value))
            except BadOutcome as error:
                faults.append(error.at(f"#/events/{index}"))
        if faults:
            raise refuse_faults(faults, Cause.INVALID_REWARD)
        return values


def want_waiting_events(experiment: Experiment, unit: UnitOfWork, hashes: Iterable[str]) -> None:
    """Call it from `want_keys`, for the subjects that the command may enrol."""
    definition = experiment.definition
    late_ones_wait = definition.unit == "subject" and definition.sticky_seconds is not None
    if experiment.progress.waiting_events or late_ones_wait:
        unit.wanted_waiting.update(hashes)


def claim_waiting_events(
    experiment: Experiment, unit: UnitOfWork, decision: DecisionRecord
) -> None:
    """Counts for a new decision the events that have waited for its subject."""
    progress = experiment.progress
    for id_ in unit.waiting.pop(decision.subject or "", ()):
        event = unit.events[id_]
        is_waiting = event.subject == decision.subject and unit.now <= event.waits_until
        if not is_waiting or event.at < decision.created_at - EARLIEST_EVENT:
            continue
        if event.is_late:
            progress.late -= 1
        elif progress.waiting_events[event.waits_until] > 0:
            progress.waiting_events[event.waits_until] -= 1
        else:  # It has been counted as unmatched, and the clock was then set back.
            continue
        unit.events.put(_count(experiment, unit, decision, event))


def expire_waiting_events(experiment: Experiment, unit: UnitOfWork) -> None:
    progress = experiment.progress
    for moment in [moment for moment in progress.waiting_events if moment < unit.now]:
        progress.unmatched_events += progress.waiting_events.pop(moment)
        unit.changed = True


def _take(experiment: Experiment, unit: UnitOfWork, hash_: str, event: EventRecord) -> EventRecord:
    """Counts an event, or has it wait, and returns what is to be stored of it."""
    progress, subject = experiment.progress, unit.subjects.get(hash_)
    if subject is None or not subject.round:
        event = _wait(experiment, unit, hash_, event)
        progress.waiting_events[event.waits_until] += 1
        return event

    decision = unit.decisions.get(subject.round)
    is_open = decision is not None and not progress.windows.is_over(decision, unit.now)
    is_earlier = (
        event.at < (decision.created_at if decision else subject.decided_at) - EARLIEST_EVENT
    )
    if decision is not None and is_open and not is_earlier:
        return _count(experiment, unit, decision, event)
    if is_earlier and (previous := _previous_enrolment(subject, event.at)):
        _count_late(experiment, unit, previous, event)
    elif is_open:
        progress.unmatched_events += 1
    else:
        arms = subject.arms[: experiment.bandit.plays] if decision is None else decision.arms
        _count_late(experiment, unit, PastDecision(subject.round, subject.decided_at, arms), event)
        if experiment.definition.sticky_seconds is not None:  # It may be enrolled afresh soon.
            return _wait(experiment, unit, hash_, event._replace(round=subject.round, is_late=True))
    return EventRecord(event.id, event.created_at, subject.round)


def _previous_enrolment(subject: Subject, at: int) -> PastDecision | None:
    """For an event from before the subject's latest decision, unless it precedes them all."""
    previous = subject.previous
    if previous and (subject.enrolments > 2 or at >= previous.decided_at - EARLIEST_EVENT):
        return previous
    return None


def _wait(experiment: Experiment, unit: UnitOfWork, hash_: str, event: EventRecord) -> EventRecord:
    assert experiment.window is not None
    step = max(1, experiment.window // _EXPIRIES_PER_WINDOW)
    unit.waiting[hash_].append(event.id)
    until = (unit.now + experiment.window) // step * step + step
    return event._replace(subject=hash_, waits_until=until)


def _count(
    experiment: Experiment, unit: UnitOfWork, decision: DecisionRecord, event: EventRecord
) -> EventRecord:
    """Adds an event to each of the decision's plays, and returns what is to be stored of it."""
    if experiment.outcomes.counts_event(event.value):
        for slot, arm in enumerate(decision.arms):
            so_far = unit.rewards.get((arm, decision.round))
            tally = ((so_far and so_far.values) or Tally()).with_event(event.value)
            state, value = outcome = experiment.outcomes.of_events(tally.total)
            if so_far is None:
                arrive(experiment, decision, slot, "reported", outcome, unit.now)
            play, kept = decision.play_numbers[slot], None if tally == Tally(1, value) else tally
            record = RewardRecord(arm, decision.round, play, state, value, unit.now, kept)
            revise_open_reward(experiment, so_far, record)
            unit.rewards.put(record)
    return EventRecord(event.id, event.created_at, decision.round)


def _count_late(
    experiment: Experiment, unit: UnitOfWork, enrolment: PastDecision, event: EventRecord
) -> None:
    experiment.progress.late += 1
    if experiment.outcomes.counts_event(event.value):
        decision = unit.decisions.get(enrolment.round)
        score = experiment.outcomes.score_of_event(event.value)
        for slot, arm in enumerate(enrolment.arms):
            play = decision.play_numbers[slot] if decision else 0
            arrival = Arrival(enrolment.round, play, "late", enrolment.decided_at, unit.now, score)
            experiment.bandit.arrived(arm, arrival)
