"""What holds for a public key, which anyone can read in a page, beyond its routes and its scope.

The rules for its rewards and events are with those commands.
"""

import time

import orjson

from service.experiments.commands.deciding import Decide, Repeated
from service.experiments.commands.unit_of_work import UnitOfWork
from service.experiments.experiment import Experiment
from service.experiments.records import Subject, timestamp
from service.experiments.refusals import Cause, Refusal

DEFAULT_RATE_LIMIT = 1_000

_BURST_SECONDS = 2


class RateLimit:
    """A token bucket of decisions, rewards and events. A large request may overdraw it."""

    def __init__(self, per_second: int) -> None:
        self._rate = per_second
        self._tokens = float(per_second * _BURST_SECONDS)
        self._filled_at = time.monotonic()

    def check(self) -> None:
        now = time.monotonic()
        gained, self._filled_at = (now - self._filled_at) * self._rate, now
        self._tokens = min(self._tokens + gained, self._rate * _BURST_SECONDS)
        if self._tokens < 1:
            detail = f"This key may send {self._rate:,} decisions, rewards and events a second."
            raise Refusal(Cause.RATE_LIMITED, detail)

    def spend(self, items: int) -> None:
        self._tokens -= max(items, 1)


class PublicDecide(Decide):
    """Anyone can name any subject, so the answer must not show whether or when it came before."""

    def apply(self, experiment: Experiment, unit: UnitOfWork) -> bytes:
        if self._request.exclude:
            raise Refusal(
                Cause.FORBIDDEN,
                "A public key may not use `exclude`, with which it could pick any subject's arm.",
            )
        if experiment.definition.max_pending is not None:
            raise Refusal(
                Cause.FORBIDDEN,
                "A public key could fill this experiment's `max_pending`. Use a client key.",
            )
        answer = super().apply(experiment, unit)
        decision = orjson.loads(bytes(answer))
        decision |= {"explored": None, "propensities": None, "created_at": timestamp(unit.now)}
        if experiment.definition.unit == "subject" and decision["enrolled"]:
            # An id holds the round. Events name the subject, and need none.
            return Repeated(orjson.dumps(decision | {"id": "enrolled", "round": None}))
        return type(answer)(orjson.dumps(decision))

    def _keeps_arms(self, experiment: Experiment, unit: UnitOfWork, subject: Subject) -> bool:
        """Otherwise polling from outside the audience would show when the subject is enrolled."""
        is_outside = (
            experiment.enrolment.rule(self._request.subject, self._request.context) == "audience"
        )
        return not is_outside and super()._keeps_arms(experiment, unit, subject)


def public_receipt(receipt: dict[str, int], events: int) -> dict[str, int]:
    """The true counts would show which of the backend's ids exist, and who has been enrolled."""
    return dict.fromkeys(receipt, 0) | {"accepted": events}
