"""The routes in a client's request path."""

from fastapi import APIRouter, Request, Response

from service.api import responses
from service.api.routes.json_route import JsonRoute
from service.api.routes.shared import (
    EXPERIMENT,
    KEYED,
    REPEATABLE,
    WRITE_PROBLEMS,
    json_response,
    submit,
    submit_once,
)
from service.experiments.commands.deciding import Decide, DecideBatch
from service.experiments.commands.rewarding import TakeRewards
from service.experiments.schemas.requests import BatchRequest, DecisionRequest, RewardsRequest

router = APIRouter(
    prefix=EXPERIMENT,
    tags=["Decisions and rewards"],
    responses=WRITE_PROBLEMS,
    route_class=JsonRoute,
)

_NO_OPTIONS = DecisionRequest()


@router.post(
    "/decisions", status_code=201, response_model=responses.Decision, openapi_extra=REPEATABLE
)
async def decide(request: Request, body: DecisionRequest | None = None) -> Response:
    """Chooses the arms to play in the next round."""
    body = body or _NO_OPTIONS
    return json_response(await submit_once(request, Decide(body), body), 201)


@router.post("/rewards", response_model=responses.RewardReceipt, openapi_extra=KEYED)
async def send_rewards(request: Request, body: RewardsRequest) -> Response:
    """Takes any plays of any decisions, in any order, all or nothing. Repeats are harmless."""
    return json_response(await submit(request, TakeRewards(body)))


@router.post(
    "/decisions/batch",
    status_code=201,
    response_model=responses.DecisionBatch,
    openapi_extra=REPEATABLE,
)
async def decide_batch(request: Request, body: BatchRequest) -> Response:
    """Makes the decisions of consecutive rounds."""
    return json_response(await submit_once(request, DecideBatch(body), body), 201)
