"""The routes that read and prune the log."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from service.api.access import Permission, needs
from service.api.middleware import BrokenOff
from service.api.responses.log import DecisionPage, LoggedDecision, PruneReceipt
from service.api.routes.route import Route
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
from service.experiments.refusals import Refusal
from service.experiments.reporting.export import Export, as_csv, as_json_lines
from service.experiments.schemas.requests import PruneRequest
from service.store import exporting, pruning, queries

router = APIRouter(prefix=EXPERIMENT, tags=["Log"], responses=PROBLEMS, route_class=Route)


def _as_parquet(export: Export) -> Iterator[bytes]:
    # Loaded on first use, since most servers never need its memory.
    from service.experiments.reporting.export_parquet import as_parquet

    yield from as_parquet(export)


_FORMATS = {
    "csv": (as_csv, "text/csv"),
    "jsonl": (as_json_lines, "application/x-ndjson"),
    "parquet": (_as_parquet, "application/vnd.apache.parquet"),
}
_PRUNING_SECONDS = 2


@router.get("/decisions", response_model=DecisionPage, openapi_extra=KEYED)
@needs(Permission.READ)
async def list_decisions(request: Request, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """Decisions in round order, with their rewards so far."""
    key, after = key_of(request), int(cursor or 0)
    return json_response(await store_of(request).read(queries.list_decisions, key, after, limit))


@router.get("/decisions/{id}", response_model=LoggedDecision, openapi_extra=KEYED)
@needs(Permission.READ)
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
@needs(Permission.READ)
async def export_log(
    request: Request,
    format: Literal["csv", "jsonl", "parquet"] = "csv",
    after_round: Annotated[
        int, Query(ge=0, description="Above 0: only later decisions, and no imported history.")
    ] = 0,
) -> Response:
    """Streams the log, one row to a play. `markov-bandit fit` reads it back.

    `X-First-Round` and `X-Last-Round` give the rounds that it covers. If a prune or a deletion
    overtakes it, the connection is dropped, so that a part is never taken for the whole.
    """
    store, key = store_of(request), key_of(request)
    encode, media_type = _FORMATS[format]
    export = await store.read(exporting.export_log, key, after_round)
    chunks = encode(export)

    async def stream() -> AsyncIterator[bytes]:
        try:
            while (chunk := await store.read(lambda _: next(chunks, None))) is not None:
                yield chunk
        except Refusal as refusal:
            raise BrokenOff(refusal.detail) from None

    headers = {
        "Content-Disposition": f'attachment; filename="{key}.{format}"',
        "X-First-Round": str(export.rounds.start),
        "X-Last-Round": str(export.rounds.stop - 1),
    }
    return StreamingResponse(stream(), headers=headers, media_type=media_type)


@router.post("/prune", response_model=PruneReceipt, responses=WRITE_PROBLEMS, openapi_extra=KEYED)
@needs(Permission.MANAGE)
async def prune_log(request: Request, body: PruneRequest) -> Response:
    """Drops old log rows for about two seconds. What was learned and open windows stay."""
    store, key = store_of(request), key_of(request)
    total = Counter(dict.fromkeys(pruning.PRUNED_KINDS, 0))
    stop_at = time.monotonic() + _PRUNING_SECONDS
    done = False
    while not done and time.monotonic() < stop_at:
        pruned, done = await store.write(pruning.prune_piece, key, body.older_than_seconds)
        total.update(pruned)
    return json_response({**total, "done": done})
