"""Making decisions."""

from collections.abc import Iterable, Sequence, Set
from typing import Any

import orjson

from service.experiments.commands.admitting import admit, check_enough_left, with_busy_arms
from service.experiments.commands.recording import log_decision, open_decision, want_open_decision
from service.experiments.commands.serving import in_holdout, serve
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.refusals import Refusal, RefusalMidway, invalid
from service.experiments.reporting.views import describe_decision
from service.experiments.schemas.fields import MAX_BATCH_PLAYS
from service.experiments.schemas.requests import BatchRequest, DecisionRequest

_MAX_BATCH_CONTEXT_BYTES = 4_000_000


class Repeated(bytes):
    """An answer that was given before, and changed nothing this time."""


class _Deciding(Command[bytes]):
    def __init__(self, requests: Sequence[DecisionRequest]) -> None:
        self._names = {request.subject for request in requests if request.subject is not None}
        self._hashes: dict[str | None, str] = {}

    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        if self._names:
            self._hashes = {name: experiment.subject_hash(name) for name in self._names}
            if experiment.tracks_subjects:
                unit.wanted_subjects.update(self._hashes.values())

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        for hash_ in self._hashes.values():
            want_open_decision(experiment, unit, hash_)

    def _decide(
        self, experiment: Experiment, unit: UnitOfWork, request: DecisionRequest, excluded: Set[int]
    ) -> dict[str, Any]:
        hash_, context = self._hashes.get(request.subject), request.context
        record = open_decision(experiment, unit, hash_) if hash_ else None
        if record is None:
            excluded = with_busy_arms(experiment, excluded, unit.now)
            holdout = in_holdout(experiment, request.subject)
            decision = serve(experiment, unit, excluded, holdout, hash_, context)
            record = log_decision(experiment, unit, decision, holdout, hash_, context)
        return describe_decision(experiment, record)


class Decide(_Deciding):
    """Answers with `Repeated` where a subject's open decision is given again."""

    def __init__(self, request: DecisionRequest) -> None:
        super().__init__((request,))
        self._request = request
        self.items = 1 + len(request.exclude or ()) // 10

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bytes:
        request, round_ = self._request, experiment.bandit.round
        answer = orjson.dumps(self._decide(experiment, unit, request, admit(experiment, request)))
        return answer if experiment.bandit.round > round_ else Repeated(answer)


class DecideBatch(_Deciding):
    def __init__(self, batch: BatchRequest) -> None:
        super().__init__(batch.requests or ())
        self._batch = batch
        self._size = batch.count or len(batch.requests or ())
        exclusions = sum(len(each.exclude or ()) for each in (batch, *(batch.requests or ())))
        self.items = self._size + exclusions // 10

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bytes:
        items, round_ = [], experiment.bandit.round
        for request, excluded in self._admit(experiment):
            try:
                items.append(self._decide(experiment, unit, request, excluded))
            except Refusal as refusal:  # The batch's own plays filled the arms.
                raise (
                    RefusalMidway(refusal) if experiment.bandit.round > round_ else refusal
                ) from None
        return orjson.dumps({"items": items})

    def _admit(self, experiment: Experiment) -> Iterable[tuple[DecisionRequest, Set[int]]]:
        batch, most = self._batch, MAX_BATCH_PLAYS // experiment.bandit.plays
        if self._size > most:
            pointer = "#/count" if batch.requests is None else "#/requests"
            raise invalid(pointer, f"a batch holds 100,000 plays, so at most {most} decisions")
        if batch.requests is None:
            if self._size * len(orjson.dumps(batch.context)) > _MAX_BATCH_CONTEXT_BYTES:
                raise invalid("#/count", "a batch logs at most 4 MB of context; ask for fewer")
            each = DecisionRequest.model_construct(exclude=batch.exclude, context=batch.context)
            return [(each, admit(experiment, each))] * self._size
        common = set(experiment.positions_of(batch.exclude or (), "#/exclude"))
        shared = frozenset(common - experiment.settings.retired)
        admitted: list[tuple[DecisionRequest, Set[int]]] = []
        for index, request in enumerate(batch.requests):
            pointer = f"#/requests/{index}"
            own = admit(experiment, request, pointer)
            check_enough_left(experiment, shared | own if own else shared, pointer)
            admitted.append((request, own))
        # Joined one at a time: a thousand sets of 10,000 arms would take 500 MB.
        return ((request, shared | own if own else shared) for request, own in admitted)
