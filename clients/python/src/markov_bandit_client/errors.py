"""One tree of errors, made from the service's problem details (RFC 9457)."""

from dataclasses import dataclass

import httpx

_PROBLEM_PREFIX = "urn:markov-bandit:problem:"


@dataclass(frozen=True)
class FieldError:
    """One bad field of a request, at a JSON pointer such as `#/rewards/3/arm`."""

    pointer: str
    detail: str


@dataclass(frozen=True)
class Problem:
    """Why a request failed. `type` is fixed for each cause; `detail` says what to change."""

    status: int
    type: str
    title: str
    detail: str
    errors: tuple[FieldError, ...] = ()

    def __str__(self) -> str:
        fields = "".join(f"\n  {error.pointer}: {error.detail}" for error in self.errors)
        return f"{self.status} {self.title}: {self.detail}{fields}"

    @property
    def is_from_service(self) -> bool:
        return self.type.startswith(_PROBLEM_PREFIX)


class BanditError(Exception):
    """The base of every error that a call raises."""


class Unavailable(BanditError):
    """No usable answer came in time. A write may or may not have been committed."""


class Busy(Unavailable):
    """The answer was still 429 at the deadline, as when arms are at `max_pending`."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refused(BanditError):
    """The service said no and changed nothing. Sending the same again will not help."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem


class InvalidRequest(Refused):
    """Something in the request is wrong; `problem.errors` points at each bad field."""


class Unauthorized(Refused):
    """The key is missing or unknown."""


class Forbidden(Refused):
    """The key is valid, but not for this."""


class NotFound(Refused):
    """There is no such experiment."""


class Conflict(Refused):
    """The request contradicts what is stored."""


class Paused(Conflict):
    """The experiment is paused, and makes no decisions."""


class RewardConflict(Conflict):
    """That play already has a different reward."""


_BY_TYPE = {
    f"{_PROBLEM_PREFIX}paused": Paused,
    f"{_PROBLEM_PREFIX}reward-conflict": RewardConflict,
}
_BY_STATUS = {
    400: InvalidRequest,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    413: InvalidRequest,
    422: InvalidRequest,
}


def refusal(problem: Problem) -> Refused:
    kind = _BY_TYPE.get(problem.type) or _BY_STATUS.get(problem.status, Refused)
    return kind(problem)


def paused() -> Refused:
    """What the service would answer, for a decision that is made without it."""
    detail = 'The experiment is paused. Resume it with update(status="running").'
    return refusal(Problem(409, f"{_PROBLEM_PREFIX}paused", "The experiment is paused", detail))


def invalid(pointer: str, detail: str, cause: str = "invalid-request") -> Refused:
    """What the service would answer, for a decision that is made without it."""
    errors = (FieldError(pointer, detail),)
    return refusal(Problem(422, _PROBLEM_PREFIX + cause, "The request is invalid", detail, errors))


def problem_of(response: httpx.Response) -> Problem:
    """Reads the problem details, or describes the answer of a proxy that sends none."""
    if not response.headers.get("content-type", "").startswith("application/problem+json"):
        detail = f"the answer from {response.url} did not come from markov-bandit"
        return Problem(response.status_code, "about:blank", response.reason_phrase, detail)
    body = response.json()
    return Problem(
        status=response.status_code,
        type=body.get("type", "about:blank"),
        title=body.get("title", response.reason_phrase),
        detail=body.get("detail", ""),
        errors=tuple(FieldError(e["pointer"], e["detail"]) for e in body.get("errors") or ()),
    )
