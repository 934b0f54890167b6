"""Making decisions. `enrolment` says which rule applies to a request, and this carries it out."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice, repeat
from random import Random
from typing import Any

import orjson

from service.core.allocation import Allocation, with_holdout
from service.core.assessment import stand_ins
from service.core.decision import NOBODY, Context, Decision, Slate
from service.core.statistics.in_flight import InFlight
from service.experiments.commands.recording import (
    Visit,
    count_return,
    deadline_of_next,
    enrolment_stands,
    log_decisions,
    parts_of,
    want_enrolments,
    want_subjects,
)
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.enrolment import Rule
from service.experiments.experiment import Experiment
from service.experiments.records import DecisionRecord, Subject
from service.experiments.refusals import Cause, Refusal, RefusalMidway, invalid, refuse_faults
from service.experiments.reporting.views import describe_decisions, describe_unenrolled
from service.experiments.schemas.fields import MAX_BATCH_PLAYS
from service.experiments.schemas.requests import BatchRequest, DecisionRequest

_MAX_BATCH_CONTEXT_BYTES = 4_000_000
_MAX_BATCH_PAYLOAD_BYTES = 16_000_000

View = dict[str, Any]

_holdout_allocation = lru_cache(maxsize=32)(Allocation.control)


class Repeated(bytes):
    """An answer that added no round: it was given before, or its request is not enrolled."""


class _Deciding(Command[bytes]):
    _renew = True

    def __init__(self, requests: Sequence[DecisionRequest]) -> None:
        self._names = {request.subject for request in requests if request.subject is not None}
        self._hashes: dict[str | None, str] = {}
        # Settled when the rows are fetched, since a PATCH in the same transaction can change it.
        self._has_subjects = False

    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        if self._names:
            self._hashes = {name: experiment.subject_hash(name) for name in self._names}
            has_own_sides = experiment.definition.holdout and not experiment.settings.public_holdout
            self._has_subjects = experiment.tracks_subjects or bool(has_own_sides)
            if self._has_subjects:
                want_subjects(experiment, unit, self._hashes.values())

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        want_enrolments(experiment, unit, self._hashes.values())

    def _log(self, experiment: Experiment, unit: UnitOfWork, visits: list[Visit]) -> list[View]:
        records = log_decisions(experiment, unit, visits, has_subjects=self._has_subjects)
        return describe_decisions(experiment, records)

    def _serve(
        self,
        experiment: Experiment,
        unit: UnitOfWork,
        request: DecisionRequest,
        hash_: str | None,
        excluded: Set[int],
    ) -> Visit | View:
        """A new round, which is yet to be logged, or else an answer that adds none."""
        name, context, enrolment = request.subject, request.context, experiment.enrolment
        subject, round_ = unit.subjects.get(hash_) if hash_ else None, experiment.bandit.round
        keeps_arms = subject is not None and self._keeps_arms(experiment, unit, subject)
        match rule := enrolment.rule(name, context, keeps_arms, subject, round_, unit.now):
            case "policy" | "holdout" | "frozen":
                holdout = rule == "holdout"
                decision = _choose(experiment, unit, rule, excluded, hash_, context)
            case "kept":
                assert subject is not None
                if experiment.definition.unit == "subject":
                    count_return(experiment, unit, subject.hash)
                    return _repeat(experiment, unit, subject, excluded)
                side = subject.holdout
                holdout = enrolment.in_holdout(name, subject, round_) if side is None else side
                decision = _keep_promise(experiment, unit, subject, excluded, holdout)
            case _:
                arms = _first_available(experiment, enrolment.unenrolled_arms(name), excluded)
                return describe_unenrolled(experiment, arms, rule, unit.now)
        return decision, holdout, hash_, context, None

    def _keeps_arms(self, experiment: Experiment, unit: UnitOfWork, subject: Subject) -> bool:
        if experiment.definition.unit == "decision":
            return bool(experiment.stickiness) and unit.now < subject.sticky_until
        return enrolment_stands(experiment, unit, subject) if self._renew else subject.round > 0


class Decide(_Deciding):
    """Without `renew`, a subject who was ever enrolled keeps that decision."""

    def __init__(self, request: DecisionRequest, renew: bool = True) -> None:
        super().__init__((request,))
        self._request = request
        self._renew = renew
        self.items = 1 + len(request.exclude or ()) // 10

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bytes:
        request, hash_ = self._request, self._hashes.get(self._request.subject)
        served = self._serve(experiment, unit, request, hash_, _admit(experiment, request))
        if isinstance(served, tuple):
            return orjson.dumps(self._log(experiment, unit, [served])[0])
        return Repeated(orjson.dumps(served))


class DecideBatch(_Deciding):
    def __init__(self, batch: BatchRequest) -> None:
        super().__init__(batch.requests or ())
        self._batch = batch
        self._size = batch.count or len(batch.requests or ())
        exclusions = sum(len(each.exclude or ()) for each in (batch, *(batch.requests or ())))
        self.items = self._size + exclusions // 10

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bytes:
        self._check_size(experiment)
        admitted, round_ = self._admitted(experiment), experiment.bandit.round
        try:
            with experiment.bandit.batch():
                items = self._decide(experiment, unit, *admitted)
        except Refusal as refusal:  # The batch's own plays filled the arms.
            is_midway = unit.changed or experiment.bandit.round > round_
            raise (RefusalMidway(refusal) if is_midway else refusal) from None
        answer = orjson.dumps({"items": items})
        return answer if experiment.bandit.round > round_ else Repeated(answer)

    def _decide(
        self,
        experiment: Experiment,
        unit: UnitOfWork,
        requests: Sequence[DecisionRequest],
        exclusions: Iterable[Set[int]],
    ) -> list[View]:
        hashes = [self._hashes.get(request.subject) for request in requests]
        asked = zip(requests, hashes, exclusions, strict=False)
        views: list[View] = []
        for part in parts_of(experiment, hashes):
            served = [
                self._serve(experiment, unit, request, hash_, excluded)
                for request, hash_, excluded in islice(asked, part.stop - part.start)
            ]
            visits = [each for each in served if isinstance(each, tuple)]
            logged = iter(self._log(experiment, unit, visits))
            views += [next(logged) if isinstance(each, tuple) else each for each in served]
        return views

    def _check_size(self, experiment: Experiment) -> None:
        batch, plays = self._batch, experiment.bandit.plays
        pointer = "#/count" if batch.requests is None else "#/requests"
        if self._size > (most := MAX_BATCH_PLAYS // plays):
            raise invalid(pointer, f"a batch holds 100,000 plays, so at most {most} decisions")
        if self._size * len(orjson.dumps(batch.context)) > _MAX_BATCH_CONTEXT_BYTES:
            raise invalid(pointer, "a batch logs at most 4 MB of context; ask for fewer")
        sizes = sorted(
            len(orjson.dumps(x)) for x in (experiment.definition.payloads or {}).values()
        )
        if self._size * sum(sizes[-plays:]) > _MAX_BATCH_PAYLOAD_BYTES:
            raise invalid(pointer, "a batch carries at most 16 MB of payloads; ask for fewer")

    def _admitted(self, experiment: Experiment) -> tuple[list[DecisionRequest], Iterable[Set[int]]]:
        """The requests, and the arms that each excludes."""
        batch = self._batch
        if batch.requests is None:
            each = DecisionRequest.model_construct(exclude=batch.exclude, context=batch.context)
            return [each] * self._size, repeat(_admit(experiment, each))
        common = set(experiment.positions_of(batch.exclude or (), "#/exclude"))
        shared = frozenset(common - experiment.settings.retired)
        exclusions = []
        for index, request in enumerate(batch.requests):
            pointer = f"#/requests/{index}"
            exclusions.append(own := _admit(experiment, request, pointer))
            _check_enough_left(experiment, shared | own if own else shared, pointer)
        # Joined one at a time: a thousand sets of 10,000 arms would take 500 MB.
        return batch.requests, (shared | own if own else shared for own in exclusions)


def _admit(experiment: Experiment, request: DecisionRequest, pointer: str = "#") -> Set[int]:
    """Refuses a request that cannot be met, or returns the active arms that it excludes."""
    if experiment.settings.status == "paused":
        raise Refusal(Cause.PAUSED, 'The experiment is paused. PATCH {"status": "running"} to it.')
    if request.subject is None and experiment.definition.unit == "subject":
        raise invalid(f"{pointer}/subject", "with the `unit` subject, every decision needs one")
    if not request.exclude:
        return NOBODY
    named = experiment.positions_of(request.exclude, f"{pointer}/exclude")
    excluded = frozenset(named) - experiment.settings.retired
    _check_enough_left(experiment, excluded, pointer)
    return excluded


def _check_enough_left(experiment: Experiment, excluded: Set[int], pointer: str) -> None:
    plays, left = experiment.bandit.plays, experiment.bandit.active_arms - len(excluded)
    if left < plays:
        detail = f"a decision needs {plays} of the arms and this leaves {left}; exclude fewer"
        raise refuse_faults([(f"{pointer}/exclude", detail)], Cause.TOO_MANY_EXCLUDED)


def _with_busy_arms(experiment: Experiment, excluded: Set[int], now: int) -> Set[int]:
    """Adds the arms that have reached `max_pending`, and refuses if too few are then left."""
    bandit, limits = experiment.bandit, experiment.pending_limits
    if limits is None or not (busy := bandit.statistic(InFlight).full(limits, now)):
        return excluded
    unavailable = frozenset((*excluded, *busy)) - experiment.settings.retired
    if bandit.active_arms - len(unavailable) < bandit.plays:
        raise Refusal(
            Cause.ARMS_BUSY,
            "Too many arms have `max_pending` unanswered plays. Retry once rewards have come in.",
        )
    return unavailable


def _choose(
    experiment: Experiment,
    unit: UnitOfWork,
    rule: Rule,
    excluded: Set[int],
    hash_: str | None,
    context: Context | None,
) -> Decision:
    """Plays a round by the holdout, the freeze or the policy."""
    bandit, now, deadline = experiment.bandit, unit.now, deadline_of_next(experiment, unit)
    if experiment.pending_limits is not None:
        excluded = _with_busy_arms(experiment, excluded, now)
    if rule == "policy":
        decision = bandit.decide(excluded, context, now, deadline, hash_)
    else:
        arms = _first_available(experiment, _preferences(experiment, rule == "holdout"), excluded)
        chances = bandit.propensities(arms, excluded, context, now, hash_)
        if chances is not None and experiment.settings.status == "frozen":
            frozen = _first_available(experiment, _preferences(experiment, False), excluded)
            chances = [float(arm == leader) for arm, leader in zip(arms, frozen, strict=True)]
        slate = Slate(arms, None, chances, "holdout" if rule == "holdout" else "frozen")
        decision = bandit.record(slate, None, excluded, now, deadline)
    if decision.propensities is not None and (holdout := experiment.definition.holdout):
        named = tuple(experiment.positions[name] for name in holdout.arms or ())
        unavailable = frozenset((*excluded, *experiment.settings.retired))
        control = _holdout_allocation(named, len(bandit.arms), bandit.plays, unavailable)
        decision.propensities = with_holdout(
            holdout.share, decision.propensities, control, decision.arms
        )
    return decision


def _keep_promise(
    experiment: Experiment, unit: UnitOfWork, subject: Subject, excluded: Set[int], holdout: bool
) -> Decision:
    """Plays a round with the arms that a returning subject had."""
    excluded = _with_busy_arms(experiment, excluded, unit.now)
    arms = _kept_arms(experiment, unit, subject, excluded, holdout)
    chances = subject.propensities if arms == subject.arms[: len(arms)] else None
    slate, deadline = Slate(arms, None, chances, "promise"), deadline_of_next(experiment, unit)
    return experiment.bandit.record(slate, None, excluded, unit.now, deadline)


def _repeat(experiment: Experiment, unit: UnitOfWork, subject: Subject, excluded: Set[int]) -> View:
    """An enrolled subject's decision once more. It stays counted under its first arms."""
    holdout, first = bool(subject.holdout), subject.arms[: experiment.bandit.plays]
    record = unit.decisions.get(subject.round) or DecisionRecord(  # It has been pruned.
        subject.round, subject.decided_at, None, first, [], False, holdout, *[None] * 6
    )
    arms = _kept_arms(experiment, unit, subject, excluded, holdout)
    if arms != first:
        record = replace(record, arms=arms, explored=False, propensities=None)
    return describe_decisions(experiment, [record])[0]


def _kept_arms(
    experiment: Experiment, unit: UnitOfWork, subject: Subject, excluded: Set[int], holdout: bool
) -> list[int]:
    """The subject's arms in their slots. Stand-ins are remembered, so that they are stable too."""
    plays = experiment.bandit.plays
    own, earlier = subject.arms[:plays], subject.arms[plays:]
    kept = set(_available(experiment, own, excluded))
    if len(kept) == plays:
        return own
    candidates = chain(earlier, _preferences(experiment, holdout))
    spares = _available(experiment, candidates, excluded | kept)
    arms = [arm if arm in kept else next(spares) for arm in own]
    if new := [arm for arm in arms if arm not in subject.arms]:
        unit.subject_to_change(subject.hash).arms += new
        unit.changed = True
    return arms


def _preferences(experiment: Experiment, holdout: bool) -> Iterator[int]:
    """Every active arm, perhaps more than once, the most wanted first."""
    bandit = experiment.bandit
    if not holdout:
        yield from experiment.settings.frozen_order
        yield from stand_ins(bandit, experiment.progress.clock)
        return
    yield from (experiment.positions[name] for name in experiment.definition.holdout_arms)
    random = Random(experiment.digest(f"uniform {bandit.round}"))
    while True:
        yield random.randrange(len(bandit.arms))


def _first_available(experiment: Experiment, arms: Iterable[int], excluded: Set[int]) -> list[int]:
    return list(islice(_available(experiment, arms, excluded), experiment.bandit.plays))


def _available(experiment: Experiment, arms: Iterable[int], excluded: Set[int]) -> Iterator[int]:
    seen: set[int] = set()
    for arm in arms:
        if arm not in excluded and arm not in experiment.settings.retired and arm not in seen:
            seen.add(arm)
            yield arm
