"""Making a request safe to repeat."""

from pydantic import BaseModel

from service.experiments.experiment import Experiment
from service.experiments.ledger import Command, Ledger
from service.experiments.records import SECOND, AnswerRecord
from service.experiments.refusals import Cause, Refusal

KEYS_KEPT_FOR = 24 * 3600 * SECOND


class Once(Command[bytes]):
    """Runs a command, and stores its answer in the same transaction for any repeat.

    Repeats queue behind the first request, or wait for its lock, so they need no marker of work
    in progress.
    """

    def __init__(self, key: str, command: Command[bytes], request: BaseModel) -> None:
        self._key = key
        self._command = command
        self._request = request
        self.items = command.items

    def want_decisions(self, experiment: Experiment, ledger: Ledger) -> None:
        self._command.want_decisions(experiment, ledger)

    def want_details(self, experiment: Experiment, ledger: Ledger) -> None:
        ledger.wanted_answers.add(self._key)
        self._command.want_details(experiment, ledger)

    def apply(self, experiment: Experiment, ledger: Ledger) -> bytes:
        # Keyed, because the request may name a subject.
        fingerprint = experiment.digest(self._request.model_dump_json(exclude_none=True))
        first = ledger.answers.get(self._key)
        if first is None:
            answer = self._command.apply(experiment, ledger)
            record = AnswerRecord(self._key, fingerprint, answer.decode(), ledger.now)
            ledger.answers[self._key] = record
            ledger.new_answers.append(record)
            ledger.changed = True
            return answer
        if first.fingerprint != fingerprint:
            raise Refusal(
                Cause.IDEMPOTENCY_KEY_REUSED,
                "This Idempotency-Key was used with another route or body. Use a new key.",
            )
        return first.answer.encode()
