"""Errors as RFC 9457 problem details."""

from collections.abc import Mapping
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.routing import Match

from service.api.access import unauthorized
from service.experiments.refusals import Cause, Refusal, refuse_faults
from service.experiments.schemas.faults import cause_of

MEDIA_TYPE = "application/problem+json"

_KINDS = {
    Cause.MALFORMED: (400, "The request is not valid HTTP"),
    Cause.UNAUTHORIZED: (401, "A valid key is needed"),
    Cause.FORBIDDEN: (403, "This key may not do that"),
    Cause.FOREIGN_ORIGIN: (403, "Another origin or host name needs keys"),
    Cause.NOT_FOUND: (404, "No such route"),
    Cause.EXPERIMENT_NOT_FOUND: (404, "No such experiment"),
    Cause.DECISION_NOT_FOUND: (404, "No such decision"),
    Cause.KEY_NOT_FOUND: (404, "No such access key"),
    Cause.METHOD_NOT_ALLOWED: (405, "Method not allowed"),
    Cause.REQUEST_TIMEOUT: (408, "The request did not arrive in time"),
    Cause.EXPERIMENT_EXISTS: (409, "The key is taken"),
    Cause.KEY_EXISTS: (409, "An access key has that name"),
    Cause.CANNOT_CHANGE: (409, "A field cannot change in a live experiment"),
    Cause.PAUSED: (409, "The experiment is paused"),
    Cause.REWARD_CONFLICT: (409, "The play has another reward"),
    Cause.TOO_FEW_ARMS: (409, "Too few active arms"),
    Cause.NOT_LOCAL: (409, "The experiment has no local decisions"),
    Cause.BODY_TOO_LARGE: (413, "The body is too large"),
    Cause.NOT_JSON: (415, "The body is not marked as JSON"),
    Cause.INVALID_REQUEST: (422, "The request is invalid"),
    Cause.INVALID_REWARD: (422, "A reward is invalid"),
    Cause.TOO_MANY_EXCLUDED: (422, "Too many arms are excluded"),
    Cause.IDEMPOTENCY_KEY_REUSED: (422, "The idempotency key was used for another request"),
    Cause.ARMS_BUSY: (429, "Too many arms are at their limit of pending plays"),
    Cause.RATE_LIMITED: (429, "The public key is over its rate limit"),
    Cause.HEADERS_TOO_LARGE: (431, "The headers are too large"),
    Cause.INTERNAL: (500, "The service failed"),
    Cause.OVERLOADED: (503, "The service is overloaded"),
    Cause.DATABASE_UNAVAILABLE: (503, "The database is unavailable"),
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_MOST_FAULTS = 10_000


class FieldProblem(BaseModel):
    pointer: str = Field(examples=["#/rewards/3/arm"])
    detail: str = Field(examples=["that decision did not play 'ch6'"])


class Problem(BaseModel):
    type: str = Field(examples=["urn:markov-bandit:problem:invalid-reward"])
    title: str
    status: int
    detail: str
    errors: list[FieldProblem] = []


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
        """For parameters. `BodyParser` refuses bodies."""
        faults = [
            ("#/" + "/".join(map(str, each["loc"][1:])), cause_of(each)) for each in error.errors()
        ]
        return problem_response(refuse_faults(faults))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        advice = "See /docs for the routes."
        if error.status_code != 405:
            if request.scope["principal"] is None:
                return problem_response(unauthorized())
            return problem_response(Refusal(Cause.NOT_FOUND, advice))
        allowed = {"Allow": ", ".join(_methods_of_path(request))}
        return problem_response(Refusal(Cause.METHOD_NOT_ALLOWED, advice), allowed)


def _methods_of_path(request: Request) -> list[str]:
    """Starlette would name the methods of the first matching route only."""
    if "app_root_path" in request.scope:
        return ["GET", "HEAD"]  # A mounted folder of files.
    routes = iter_route_contexts(request.app.routes)
    matching = (route for route in routes if route.matches(request.scope)[0] != Match.NONE)
    return sorted({method for route in matching for method in route.methods or ()})
