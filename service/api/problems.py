"""Errors as RFC 9457 problem details."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from service.experiments.refusals import Cause, Fault, Refusal, refuse_faults
from service.experiments.schemas.fields import KEY_PATTERN, NAME_PATTERN, TEXT_PATTERN

MEDIA_TYPE = "application/problem+json"

_KINDS = {
    Cause.UNAUTHORIZED: (401, "A valid key is needed"),
    Cause.FORBIDDEN: (403, "This key may not do that"),
    Cause.FOREIGN_ORIGIN: (403, "Another origin or host name needs keys"),
    Cause.NOT_FOUND: (404, "No such route"),
    Cause.EXPERIMENT_NOT_FOUND: (404, "No such experiment"),
    Cause.DECISION_NOT_FOUND: (404, "No such decision"),
    Cause.METHOD_NOT_ALLOWED: (405, "Method not allowed"),
    Cause.EXPERIMENT_EXISTS: (409, "The key is taken"),
    Cause.PAUSED: (409, "The experiment is paused"),
    Cause.REWARD_CONFLICT: (409, "The play has another reward"),
    Cause.TOO_FEW_ARMS: (409, "Too few active arms"),
    Cause.BODY_TOO_LARGE: (413, "The body is too large"),
    Cause.NOT_JSON: (415, "The body is not marked as JSON"),
    Cause.INVALID_REQUEST: (422, "The request is invalid"),
    Cause.INVALID_REWARD: (422, "A reward is invalid"),
    Cause.TOO_MANY_EXCLUDED: (422, "Too many arms are excluded"),
    Cause.IDEMPOTENCY_KEY_REUSED: (422, "The idempotency key was used for another request"),
    Cause.INTERNAL: (500, "The service failed"),
    Cause.OVERLOADED: (503, "The service is overloaded"),
    Cause.DATABASE_UNAVAILABLE: (503, "The database is unavailable"),
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_MOST_FAULTS = 10_000
_PLAINER = {
    "extra_forbidden": "unknown field; check its spelling",
    "missing": "this field is required",
    "model_attributes_type": "must be a JSON object",
    "finite_number": "must be a finite number",
}
_PATTERNS = {
    KEY_PATTERN: "use up to 64 letters, digits, dots, dashes and underscores, "
    "starting with a letter or digit",
    NAME_PATTERN: "must not contain control characters",
    TEXT_PATTERN: "must not contain NUL",
}


class FieldProblem(BaseModel):
    pointer: str = Field(examples=["#/rewards/3/arm"])
    detail: str = Field(examples=["that decision did not play 'ch6'"])


class Problem(BaseModel):
    type: str = Field(examples=["urn:markov-bandit:problem:invalid-reward"])
    title: str
    status: int
    detail: str
    errors: list[FieldProblem] = []


class Interrupted(HTTPException):
    """Carries a refusal out of FastAPI's reading of a body, which lets only this type pass."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(_KINDS[refusal.cause][0])
        self.refusal = refusal


def problem_response(refusal: Refusal, headers: Mapping[str, str] | None = None) -> Response:
    status, title = _KINDS[refusal.cause]
    body: dict[str, Any] = {
        "type": f"urn:markov-bandit:problem:{refusal.cause}",
        "title": title,
        "status": status,
        "detail": refusal.detail,
    }
    if refusal.faults:
        faults = refusal.faults[:_MOST_FAULTS]
        body["errors"] = [{"pointer": pointer, "detail": detail} for pointer, detail in faults]
    return Response(orjson.dumps(body), status, headers or _HEADERS.get(status), MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """OpenAPI responses for these statuses."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        status: {
            "description": " ".join(
                f"`{cause}`: {title}." for cause, (code, title) in _KINDS.items() if code == status
            ),
            "content": content,
        }
        for status in statuses
    }


def handle_problems(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(request: Request, refusal: Refusal) -> Response:
        return problem_response(refusal)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):  # What plain `curl -d` leads to.
            advice = "Send the body with the header Content-Type: application/json."
            return problem_response(Refusal(Cause.NOT_JSON, advice))
        faults: dict[str, str] = {}
        for each in error.errors()[:_MOST_FAULTS]:
            pointer, detail = _fault(each, error.body)
            faults[pointer] = detail
        return problem_response(refuse_faults(list(faults.items())))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        if isinstance(error, Interrupted):
            return problem_response(error.refusal)
        if error.status_code == 400:
            detail = "the body cannot be read as JSON: it is not UTF-8, or is nested too deeply"
            return problem_response(refuse_faults([("#", detail)]))
        cause = Cause.METHOD_NOT_ALLOWED if error.status_code == 405 else Cause.NOT_FOUND
        return problem_response(Refusal(cause, "See /docs for the routes."), error.headers)


def _fault(error: Mapping[str, Any], body: Any) -> Fault:
    """Never echoes the input, which may be huge or have no JSON spelling."""
    kind, (source, *path) = error["type"], error["loc"]
    if kind == "json_invalid":
        return "#", f"the body is not JSON: {error['ctx']['error']} at character {path[0]}"
    if source == "body":
        path = _without_union_labels(path, body, keep_last=kind == "missing")
    message = error["msg"].removeprefix("Value error, ").replace(" after validation", "")
    detail = _PLAINER.get(kind, message)
    if kind.startswith("union_tag"):
        path.append(error["ctx"]["discriminator"].strip("'"))
        tags = error["ctx"].get("expected_tags")
        detail = f"must be one of {tags}" if tags else _PLAINER["missing"]
    elif kind == "string_pattern_mismatch":
        detail = _PATTERNS.get(error["ctx"]["pattern"], detail)
    elif kind == "missing" and not path:
        detail = "send a JSON body"
    steps = (str(step)[:200].replace("~", "~0").replace("/", "~1") for step in path)
    return "#" + "".join(f"/{quote(step, errors='replace')}" for step in steps), detail


def _without_union_labels(path: Sequence[Any], body: Any, *, keep_last: bool) -> list[Any]:
    """Pydantic names the member of a union in a path, though the body has no such step."""
    steps = []
    for index, step in enumerate(path):
        in_object = isinstance(body, dict) and step in body
        if in_object or (isinstance(body, list) and isinstance(step, int)):
            steps.append(step)
            body = body[step]
        elif keep_last and index == len(path) - 1:
            steps.append(step)
    return steps
