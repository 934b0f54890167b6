"""The routes in a client's request path."""

from fastapi import FastAPI, Request, Response

from service.api import answers
from service.api.routes.shared import (
    EXPERIMENT,
    KEYED,
    REPEATABLE,
    WRITE_PROBLEMS,
    json_response,
    submit,
    submit_once,
)
from service.experiments.deciding import Decide, DecideBatch
from service.experiments.requests import BatchRequest, DecisionRequest, RewardsRequest
from service.experiments.rewarding import TakeRewards

_NO_OPTIONS = DecisionRequest()


def add_traffic_routes(app: FastAPI) -> None:
    @app.post(
        f"{EXPERIMENT}/decisions",
        status_code=201,
        response_model=answers.Decision,
        responses=WRITE_PROBLEMS,
        openapi_extra=REPEATABLE,
        tags=["Decisions and rewards"],
    )
    async def decide(request: Request, body: DecisionRequest | None = None) -> Response:
        """Chooses the arms to play in the next round."""
        body = body or _NO_OPTIONS
        return json_response(await submit_once(request, Decide(body), body), 201)

    @app.post(
        f"{EXPERIMENT}/rewards",
        response_model=answers.RewardReceipt,
        responses=WRITE_PROBLEMS,
        openapi_extra=KEYED,
        tags=["Decisions and rewards"],
    )
    async def send_rewards(request: Request, body: RewardsRequest) -> Response:
        """Takes any plays of any decisions, in any order, all or nothing. Repeats are harmless."""
        return json_response(await submit(request, TakeRewards(body)))

    @app.post(
        f"{EXPERIMENT}/decisions/batch",
        status_code=201,
        response_model=answers.DecisionBatch,
        responses=WRITE_PROBLEMS,
        openapi_extra=REPEATABLE,
        tags=["Decisions and rewards"],
    )
    async def decide_batch(request: Request, body: BatchRequest) -> Response:
        """Makes the decisions of consecutive rounds."""
        return json_response(await submit_once(request, DecideBatch(body), body), 201)
