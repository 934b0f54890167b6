"""The routes that read and prune the log."""

import time
from collections import Counter
from collections.abc import AsyncIterator
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from service.api import responses
from service.api.routes.json_route import JsonRoute
from service.api.routes.shared import (
    EXPERIMENT,
    KEYED,
    PROBLEMS,
    WRITE_PROBLEMS,
    Cursor,
    DecisionId,
    Limit,
    json_response,
    key_of,
    store_of,
)
from service.experiments.reporting import export
from service.experiments.schemas.requests import PruneRequest
from service.store import queries, upkeep

router = APIRouter(prefix=EXPERIMENT, tags=["Log"], responses=PROBLEMS, route_class=JsonRoute)

_FORMATS = {
    "csv": (export.as_csv, "text/csv"),
    "jsonl": (export.as_json_lines, "application/x-ndjson"),
}
_PRUNING_SECONDS = 2


@router.get("/decisions", response_model=responses.DecisionPage, openapi_extra=KEYED)
async def list_decisions(request: Request, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """Decisions in round order, with their rewards so far."""
    key, after = key_of(request), int(cursor or 0)
    return json_response(await store_of(request).read(queries.list_decisions, key, after, limit))


@router.get("/decisions/{id}", response_model=responses.LoggedDecision, openapi_extra=KEYED)
async def get_decision(request: Request, decision_id: DecisionId) -> Response:
    """One decision, with its rewards so far."""
    key = key_of(request)
    return json_response(await store_of(request).read(queries.get_decision, key, decision_id))


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for _, media_type in _FORMATS.values()}}},
    openapi_extra=KEYED,
)
async def export_log(request: Request, format: Literal["csv", "jsonl"] = "csv") -> Response:
    """Streams the log, one row to a play. `markov-bandit fit` reads it back."""
    store, key = store_of(request), key_of(request)
    encode, media_type = _FORMATS[format]
    chunks = encode(await store.read(queries.export_log, key))

    async def stream() -> AsyncIterator[bytes]:
        while (chunk := await store.read(lambda _: next(chunks, None))) is not None:
            yield chunk

    disposition = {"Content-Disposition": f'attachment; filename="{key}.{format}"'}
    return StreamingResponse(stream(), headers=disposition, media_type=media_type)


@router.post(
    "/prune", response_model=responses.PruneReceipt, responses=WRITE_PROBLEMS, openapi_extra=KEYED
)
async def prune_log(request: Request, body: PruneRequest) -> Response:
    """Drops old log rows for about two seconds. What was learned and open windows stay."""
    store, key = store_of(request), key_of(request)
    total = Counter(dict.fromkeys(upkeep.PRUNED_KINDS, 0))
    stop_at = time.monotonic() + _PRUNING_SECONDS
    done = False
    while not done and time.monotonic() < stop_at:
        pruned = await store.write(upkeep.prune_some, key, body.older_than_seconds)
        total.update(pruned)
        done = not pruned
    return json_response({**total, "done": done})
