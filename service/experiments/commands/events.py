"""Taking events: what subjects did, summed into the rewards and metrics of their decisions.

An event that comes before its subject's decision waits one window for it, as a row of its own.
"""

from collections.abc import Callable, Iterable
from typing import Any

from service.core.observation import Arrival
from service.experiments.commands.learning import arrive, revise_reward
from service.experiments.commands.named_values import check_name, check_public, set_tally, tally_of
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.outcomes import SKIPPED, BadOutcome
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
from service.experiments.schemas.metrics import REWARD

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
        names = set(self._events["subject"])
        if len(names) * experiment.bandit.plays > MAX_BATCH_PLAYS:
            return  # `apply` refuses it, so nothing need be fetched.
        self._hashes = {name: experiment.subject_hash(name) for name in names}
        unit.subjects.wanted.update(self._hashes.values())
        unit.events.wanted.update(self._events["id"])

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        self._rounds = rounds = set()
        for subject in filter(None, map(unit.subjects.get, self._hashes.values())):
            rounds.add(subject.round)
            if subject.previous is not None:
                rounds.add(subject.previous.round)
        if unit.events:
            known = filter(None, map(unit.events.get, self._events["id"]))
            rounds.update(event.round for event in known if event.is_public)
        unit.decisions.wanted |= rounds

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        for decision in filter(None, map(unit.decisions.get, self._rounds)):
            for arm, play in zip(decision.arms, decision.play_numbers, strict=True):
                if play <= experiment.reporting[arm].newest_play:
                    unit.rewards.wanted.add((arm, decision.round))
                if experiment.definition.metrics:
                    unit.metrics.wanted.add((arm, decision.round))

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, int]:
        records = self._read(experiment, unit.now)
        accepted = ignored = 0
        is_shipped = experiment.settings.status == "shipped"
        for name, record in zip(self._events["subject"], records, strict=True):
            known, hash_ = unit.events.get(record.id), self._hashes[name]
            if known is not None and (record.is_public or not known.is_public):
                continue
            if is_shipped:
                ignored += 1
                continue
            if known is not None:
                _take_back(experiment, unit, known)
            if hash_ not in unit.subjects and experiment.enrolment.is_left_out(name):
                ignored += 1
                if known is not None:
                    unit.events.put(EventRecord(record.id, unit.now))
                continue
            accepted += 1
            stored = _take(experiment, unit, hash_, record)
            (unit.events.add if known is None else unit.events.put)(stored)
        _announce(experiment, unit)
        if accepted:
            experiment.progress.last_reward_at = unit.now
        experiment.progress.ignored += ignored
        unit.changed |= accepted + ignored > 0
        duplicates = len(records) - accepted - ignored
        return {"accepted": accepted, "duplicates": duplicates, "ignored": ignored}

    def _read(self, experiment: Experiment, now: int) -> list[EventRecord]:
        if experiment.definition.unit != "subject":
            raise invalid(
                "#/events",
                "events need an experiment whose `unit` is subject; send this one /rewards",
            )
        most = MAX_BATCH_PLAYS // experiment.bandit.plays
        if len(set(self._events["subject"])) > most:
            raise invalid(
                "#/events", f"a request reaches 100,000 plays, so at most {most} subjects"
            )
        records: list[EventRecord] = []
        faults: list[Fault] = []
        for index, event in enumerate(self._events.rows("id", "name", "value", "at")):
            try:
                records.append(_record_of(experiment, event, now, self.caller.is_public))
            except BadOutcome as error:
                faults.append(error.at(f"#/events/{index}"))
        if faults:
            raise refuse_faults(faults, Cause.INVALID_REWARD)
        return records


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
    _announce(experiment, unit)


def expire_waiting_events(experiment: Experiment, unit: UnitOfWork) -> None:
    progress = experiment.progress
    for moment in [moment for moment in progress.waiting_events if moment < unit.now]:
        progress.unmatched_events += progress.waiting_events.pop(moment)
        unit.changed = True


def _announce(experiment: Experiment, unit: UnitOfWork) -> None:
    arrive(experiment, unit.first_rewards, "reported", unit.now)
    unit.first_rewards.clear()


def _record_of(
    experiment: Experiment, event: tuple[Any, ...], now: int, is_public: bool
) -> EventRecord:
    id_, name, value, at = event
    name = None if name == REWARD else name
    if is_public:
        check_public(experiment, name or REWARD, value)
    if name is not None:
        check_name(experiment, name, "name")
    value = experiment.outcomes.read_event(value) if name is None else float(value)
    at = now if at is None else min(now, microseconds_of(at))
    return EventRecord(id_, now, name=name, value=value, at=at, is_public=is_public)


def _take(experiment: Experiment, unit: UnitOfWork, hash_: str, event: EventRecord) -> EventRecord:
    """Counts an event, or has it wait, and returns what is to be stored of it."""
    progress, subject = experiment.progress, unit.subjects.get(hash_)
    if subject is None or not subject.round:
        event = _wait(experiment, unit, hash_, event)
        progress.waiting_events[event.waits_until] += 1
        return event

    is_earlier = event.at < subject.decided_at - EARLIEST_EVENT
    previous = _previous_enrolment(subject, event.at) if is_earlier else None
    decision = unit.decisions.get(previous.round if previous else subject.round)
    if decision is not None and _can_change(experiment, unit, decision, event):
        if previous or not is_earlier:
            return _count(experiment, unit, decision, event)
        progress.unmatched_events += 1
        return _stored(event, 0)

    plays = experiment.bandit.plays
    past = previous or PastDecision(subject.round, subject.decided_at, subject.arms[:plays])
    _count_late(experiment, unit, past, event)
    event = event._replace(round=past.round, is_late=True)
    if experiment.definition.sticky_seconds is not None and previous is None:
        return _wait(experiment, unit, hash_, event)  # The subject may be enrolled afresh soon.
    return _stored(event, past.round)


def _can_change(
    experiment: Experiment, unit: UnitOfWork, decision: DecisionRecord, event: EventRecord
) -> bool:
    """A reward is final once its window is over. A metric is not."""
    return event.name is not None or not experiment.progress.windows.is_over(decision, unit.now)


def _stored(event: EventRecord, round_: int) -> EventRecord:
    if event.is_public:
        return event._replace(round=round_, subject=None, waits_until=0, at=0)
    return EventRecord(event.id, event.created_at, round_)


def _take_back(experiment: Experiment, unit: UnitOfWork, event: EventRecord) -> None:
    """Undoes a public key's event, unless it has been learned."""
    progress = experiment.progress
    if event.is_late:
        progress.late -= 1
    elif progress.waiting_events[event.waits_until] > 0:
        progress.waiting_events[event.waits_until] -= 1
    elif not event.round:
        progress.unmatched_events -= 1
    elif (taken := unit.decisions.get(event.round)) and _can_change(experiment, unit, taken, event):
        _change_tallies(experiment, unit, taken, event, Tally.without_event)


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
    _change_tallies(experiment, unit, decision, event, Tally.with_event)
    return _stored(event._replace(is_late=False) if event.is_late else event, decision.round)


def _change_tallies(
    experiment: Experiment,
    unit: UnitOfWork,
    decision: DecisionRecord,
    event: EventRecord,
    change: Callable[[Tally, float], Tally],
) -> None:
    for slot, arm in enumerate(decision.arms):
        if event.name is not None:
            tally = change(tally_of(unit, arm, decision.round, event.name) or Tally(), event.value)
            set_tally(experiment, unit, decision, slot, event.name, tally)
        elif experiment.outcomes.counts_event(event.value):
            so_far = unit.rewards.get((arm, decision.round))
            tally = change((so_far and so_far.values) or Tally(), event.value)
            record = _reward_of(experiment, decision, slot, tally, unit.now)
            if so_far is None:
                unit.first_rewards.append((decision, slot, record.outcome))
            revise_reward(experiment, decision, slot, so_far, record)
            unit.rewards.put(record)


def _reward_of(
    experiment: Experiment, decision: DecisionRecord, slot: int, tally: Tally, now: int
) -> RewardRecord:
    has_events = tally.reports or tally.refunded
    outcome = experiment.outcomes.of_events(tally.total) if has_events else None
    state, value = outcome or experiment.default_outcome or SKIPPED
    is_one_event = tally.reports == 1 and tally.reported == value and not tally.refunded
    play = decision.arms[slot], decision.round, decision.play_numbers[slot]
    return RewardRecord(*play, state, value, now, None if is_one_event else tally)


def _count_late(
    experiment: Experiment, unit: UnitOfWork, enrolment: PastDecision, event: EventRecord
) -> None:
    experiment.progress.late += 1
    if event.name is None and experiment.outcomes.counts_event(event.value):
        decision = unit.decisions.get(enrolment.round)
        score = experiment.outcomes.score_of_event(event.value)
        for slot, arm in enumerate(enrolment.arms):
            play = decision.play_numbers[slot] if decision else 0
            arrival = Arrival(enrolment.round, play, "late", enrolment.decided_at, unit.now, score)
            experiment.bandit.arrived(arm, arrival)
