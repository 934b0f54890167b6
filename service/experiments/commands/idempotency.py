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
        unit.answers.wanted.add(self._key)
        self._command.caller = self.caller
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
            unit.answers.add(_record(self._key, fingerprint, answer, unit.now))
            unit.changed = True
            return answer
        if first.fingerprint != fingerprint:
            raise Refusal(
                Cause.IDEMPOTENCY_KEY_REUSED,
                "This Idempotency-Key was used with another route or body. Use a new key.",
            )
        return (
            zlib.decompress(b64decode(first.answer)) if first.compressed else first.answer.encode()
        )


def _record(key: str, fingerprint: str, answer: bytes, now: int) -> AnswerRecord:
    """A batch of long names can take 80 MB, and storing it as it is would make several copies."""
    compressed = len(answer) > _LARGE_ANSWER_BYTES
    stored = b64encode(zlib.compress(answer, level=1)) if compressed else answer
    return AnswerRecord(key, fingerprint, stored.decode(), now, compressed)
