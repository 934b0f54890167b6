"""Why a request was refused. A refusal changes nothing."""

from collections.abc import Sequence
from enum import StrEnum


class Cause(StrEnum):
    INVALID_REQUEST = "invalid-request"
    INVALID_REWARD = "invalid-reward"
    TOO_MANY_EXCLUDED = "too-many-excluded"
    IDEMPOTENCY_KEY_REUSED = "idempotency-key-reused"
    EXPERIMENT_NOT_FOUND = "experiment-not-found"
    DECISION_NOT_FOUND = "decision-not-found"
    EXPERIMENT_EXISTS = "experiment-exists"
    PAUSED = "paused"
    REWARD_CONFLICT = "reward-conflict"
    TOO_FEW_ARMS = "too-few-arms"
    ARMS_BUSY = "arms-busy"
    NOT_LOCAL = "no-local-decisions"
    OVERLOADED = "overloaded"
    DATABASE_UNAVAILABLE = "database-unavailable"
    UNAUTHORIZED = "unauthorized"
    FORBIDDEN = "forbidden"
    FOREIGN_ORIGIN = "foreign-origin"
    NOT_FOUND = "not-found"
    METHOD_NOT_ALLOWED = "method-not-allowed"
    BODY_TOO_LARGE = "body-too-large"
    REQUEST_TIMEOUT = "request-timeout"
    NOT_JSON = "not-json"
    MALFORMED = "malformed-request"
    HEADERS_TOO_LARGE = "headers-too-large"
    RATE_LIMITED = "rate-limited"
    KEY_EXISTS = "key-exists"
    KEY_NOT_FOUND = "key-not-found"
    CANNOT_CHANGE = "cannot-change"
    INTERNAL = "internal"


Fault = tuple[str, str]
"""A pointer into the request, such as `#/rewards/3/arm`, and what is wrong there."""


class Refusal(Exception):
    def __init__(self, cause: Cause, detail: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.cause = cause
        self.detail = detail
        self.faults = faults


class RefusalMidway(Refusal):
    """Found after a command began to change its experiment, which is then read again."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.cause, refusal.detail, refusal.faults)


def refuse_faults(faults: Sequence[Fault], cause: Cause = Cause.INVALID_REQUEST) -> Refusal:
    pointer, detail = faults[0]
    summary = detail if pointer == "#" else f"{pointer.removeprefix('#/')}: {detail}"
    more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
    return Refusal(cause, summary + more, faults)


def invalid(pointer: str, detail: str) -> Refusal:
    return refuse_faults([(pointer, detail)])


def no_such_experiment(key: str) -> Refusal:
    return Refusal(
        Cause.EXPERIMENT_NOT_FOUND,
        f"No experiment has the key {key!r}. Create it with POST /v1/experiments.",
    )
