"""Making a request safe to repeat."""

import zlib
from base64 import b64decode, b64encode

from service.experiments.commands.deciding import Repeated
from service.experiments.commands.unit_of_work import Command, UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND, AnswerRecord
from service.experiments.refusals import Cause, Refusal
from service.experiments.schemas.fields import Schema

KEYS_KEPT_FOR = 24 * 3600 * SECOND
_LARGE_ANSWER_BYTES = 1 << 20


class Idempotent(Command[bytes]):
    """Runs a command, and stores its answer in the same transaction for any repeat.

    Repeats queue behind the first request, or wait for its lock, so they need no marker of work
    in progress.
    """

    def __init__(self, key: str, command: Command[bytes], request: Schema) -> None:
        self._key = key
        self._command = command
        self._request = request
        self.items = command.items

    def want_keys(self, experiment: Experiment, unit: UnitOfWork) -> None:
        unit.wanted_answers.add(self._key)
        self._command.want_keys(experiment, unit)

    def want_decisions(self, experiment: Experiment, unit: UnitOfWork) -> None:
        self._command.want_decisions(experiment, unit)

    def want_details(self, experiment: Experiment, unit: UnitOfWork) -> None:
        self._command.want_details(experiment, unit)

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bytes:
        # Keyed, because the request may name a subject.
        fingerprint = experiment.digest(self._request.meaning())
        first = unit.answers.get(self._key)
        if first is None:
            answer = self._command.apply(experiment, unit)
            if isinstance(answer, Repeated):
                return answer
            record = AnswerRecord(self._key, fingerprint, _packed(answer), unit.now)
            unit.answers[self._key] = record
            unit.new_answers.append(record)
            unit.changed = True
            return answer
        # Under schema 0001 a fingerprint did not tell a null from a missing field.
        if first.fingerprint not in (fingerprint, experiment.digest(Schema.meaning(self._request))):
            raise Refusal(
                Cause.IDEMPOTENCY_KEY_REUSED,
                "This Idempotency-Key was used with another route or body. Use a new key.",
            )
        return _unpacked(first.answer)


def _packed(answer: bytes) -> str:
    """A batch of long names can take 80 MB, and storing it would make several copies."""
    is_large = len(answer) > _LARGE_ANSWER_BYTES
    return (b64encode(zlib.compress(answer, level=1)) if is_large else answer).decode()


def _unpacked(stored: str) -> bytes:
    return stored.encode() if stored.startswith("{") else zlib.decompress(b64decode(stored))
