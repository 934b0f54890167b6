"""What routes have in common."""

import re
from collections.abc import Awaitable
from typing import Annotated, Any

import orjson
from fastapi import Path, Query, Request, Response

from service.api.keyring import Keyring
from service.api.problems import documented
from service.experiments.commands.idempotency import Idempotent
from service.experiments.commands.unit_of_work import Answer, Command
from service.experiments.principal import Principal
from service.experiments.refusals import invalid, no_such_experiment
from service.experiments.schemas.fields import KEY_PATTERN, Schema
from service.store.store import Store

EXPERIMENT = "/v1/experiments/{key}"
PROBLEMS = documented(401, 403, 404, 422, 503)
WRITE_PROBLEMS = PROBLEMS | documented(408, 409, 413, 415, 429)

Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$", description="A `next_cursor`.")]
DecisionId = Annotated[str, Path(alias="id")]

_KEY = re.compile(KEY_PATTERN)
_IDEMPOTENCY_KEY = re.compile(rb'"([ -~]{1,255})"|(?!""$)([ -~]{1,255})')

# These two are read straight from the request: as FastAPI parameters they would cost a decision
# more than its share of the transaction does.
_KEY_PARAMETER = {
    "name": "key",
    "in": "path",
    "required": True,
    "schema": {"type": "string", "pattern": KEY_PATTERN},
    "example": "uplinks",
}
_IDEMPOTENCY_PARAMETER = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat with the same key gets the first answer, and changes nothing.",
    "schema": {"type": "string", "pattern": "^[ -~]{1,255}$"},
}
KEYED: dict[str, Any] = {"parameters": [_KEY_PARAMETER]}
REPEATABLE: dict[str, Any] = {"parameters": [_KEY_PARAMETER, _IDEMPOTENCY_PARAMETER]}


def store_of(request: Request) -> Store:
    store: Store = request.scope["state"]["store"]
    return store


def principal_of(request: Request) -> Principal:
    principal: Principal = request.scope["principal"]
    return principal


def key_of(request: Request) -> str:
    key: str = request.scope["path_params"]["key"]
    if not _KEY.fullmatch(key):
        raise no_such_experiment(key[:80])
    return key


def keyring_of(request: Request) -> Keyring:
    keyring: Keyring = request.scope["state"]["keyring"]
    return keyring


def submit(request: Request, command: Command[Answer], key: str | None = None) -> Awaitable[Answer]:
    """Runs a command for the caller, by default on the experiment in the path."""
    command.caller = caller = principal_of(request)
    if caller.is_public and (limit := keyring_of(request).rate_limits.get(caller.name)):
        limit.spend(command.items)
    return store_of(request).writer.submit(key or key_of(request), command)


def submit_once(request: Request, command: Command[bytes], body: Schema) -> Awaitable[bytes]:
    header = request.scope["header_values"].get(b"idempotency-key")
    if header is not None:
        match = _IDEMPOTENCY_KEY.fullmatch(header)
        if match is None:
            raise invalid("#/Idempotency-Key", "must be 1 to 255 printable ASCII characters")
        command.caller = caller = principal_of(request)
        # No other caller can send a tab, so a public key can neither take nor read their answers.
        prefix = f"{caller.name}\t" if caller.is_public else ""
        command = Idempotent(prefix + (match[1] or match[2]).decode(), command, body)
    return submit(request, command)


def json_response(answer: Any, status: int = 200) -> Response:
    body = answer if isinstance(answer, bytes) else orjson.dumps(answer)
    return Response(body, status, media_type="application/json")
