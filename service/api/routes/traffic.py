"""The routes in a client's request path."""

from fastapi import APIRouter, Request, Response

from service.api.access import Permission, needs
from service.api.problems import documented
from service.api.public import PublicDecide, public_receipt
from service.api.responses.traffic import Decision, DecisionBatch, EventReceipt, RewardReceipt
from service.api.routes.route import Route
from service.api.routes.shared import (
    EXPERIMENT,
    KEYED,
    REPEATABLE,
    WRITE_PROBLEMS,
    json_response,
    principal_of,
    submit,
    submit_once,
)
from service.experiments.commands.deciding import Decide, DecideBatch, Repeated
from service.experiments.commands.events import TakeEvents
from service.experiments.commands.rewarding import TakeRewards
from service.experiments.schemas.events import EventsRequest
from service.experiments.schemas.requests import BatchRequest, DecisionRequest, RewardsRequest

router = APIRouter(
    prefix=EXPERIMENT,
    tags=["Decisions and rewards"],
    responses=WRITE_PROBLEMS,
    route_class=Route,
)

_NO_OPTIONS = DecisionRequest()
_BUSY = documented(429)
_REPEATED = {
    "model": Decision,
    "description": "The subject has this decision already, or is not enrolled.",
}


@router.post(
    "/decisions",
    status_code=201,
    response_model=Decision,
    responses=_BUSY | {200: _REPEATED},
    openapi_extra=REPEATABLE,
)
@needs(Permission.VISIT)
async def decide(request: Request, body: DecisionRequest | None = None) -> Response:
    """Chooses the arms to play in the next round."""
    body = body or _NO_OPTIONS
    command = PublicDecide if principal_of(request).is_public else Decide
    answer = await submit_once(request, command(body), body)
    return json_response(answer, 200 if isinstance(answer, Repeated) else 201)


@router.post("/rewards", response_model=RewardReceipt, openapi_extra=KEYED)
@needs(Permission.VISIT)
async def send_rewards(request: Request, body: RewardsRequest) -> Response:
    """Takes any plays of any decisions, in any order, all or nothing. Repeats are harmless."""
    return json_response(await submit(request, TakeRewards(body)))


@router.post(
    "/decisions/batch",
    status_code=201,
    response_model=DecisionBatch,
    responses=_BUSY,
    openapi_extra=REPEATABLE,
)
@needs(Permission.SERVE)
async def decide_batch(request: Request, body: BatchRequest) -> Response:
    """Makes the decisions of consecutive rounds."""
    return json_response(await submit_once(request, DecideBatch(body), body), 201)


@router.post("/events", response_model=EventReceipt, openapi_extra=KEYED)
@needs(Permission.VISIT)
async def send_events(request: Request, body: EventsRequest) -> Response:
    """Adds what subjects did to the rewards of their open decisions. Repeats are harmless."""
    receipt = await submit(request, TakeEvents(body))
    if principal_of(request).is_public:
        receipt = public_receipt(receipt, len(body.events))
    return json_response(receipt)
