"""Taking events: what subjects did, summed into the rewards of their open decisions."""

from service.experiments.commands.learning import arrive
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.commands.waiting import EARLIEST_EVENT, add_to_reward, wait
from service.experiments.experiment import Experiment
from service.experiments.outcomes import BadOutcome
from service.experiments.records import microseconds_of
from service.experiments.refusals import Cause, Fault, invalid, refuse_faults
from service.experiments.schemas.events import Event, EventsRequest
from service.experiments.schemas.fields import MAX_BATCH_PLAYS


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
        unit.wanted_subjects.update(self._hashes.values())
        unit.wanted_events.update(event.id for event in self._events)

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        subjects = map(unit.subjects.get, self._hashes.values())
        self._rounds = {subject.round for subject in subjects if subject and subject.round}
        unit.wanted_decisions |= self._rounds

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        for decision in filter(None, map(unit.decisions.get, self._rounds)):
            for arm, play in zip(decision.arms, decision.play_numbers, strict=True):
                if play <= experiment.reporting[arm].newest_play:
                    unit.wanted_rewards.add((arm, decision.round))

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> dict[str, int]:
        accepted = 0
        for event, value in zip(self._events, self._values(experiment), strict=True):
            if event.id not in unit.events:
                unit.events.add(event.id)
                unit.new_events.append(event.id)
                self._take(experiment, unit, event, value)
                accepted += 1
        if accepted:
            experiment.progress.last_reward_at = unit.now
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

    def _take(self, experiment: Experiment, unit: UnitOfWork, event: Event, value: float) -> None:
        hash_, now = self._hashes[event.subject], unit.now
        at = now if event.at is None else min(now, microseconds_of(event.at))
        subject = unit.subjects.get(hash_)
        decision = unit.decisions.get(subject.round) if subject else None
        if decision is not None and not experiment.progress.windows.is_over(decision, now):
            if at >= decision.created_at - EARLIEST_EVENT:
                add_to_reward(experiment, unit, decision, value)
            else:
                experiment.progress.unmatched_events += 1
            return
        subject = unit.subject_to_change(hash_)
        wait(experiment, unit, subject, at, value, late=subject.round > 0)
        if decision is not None:
            outcome = experiment.outcomes.of_events(value)
            for slot in range(len(decision.arms)):
                arrive(experiment, decision, slot, "late", outcome, now)
