"""The routes that show what was learned."""

from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response

from service.api.access import Permission, needs
from service.api.problems import documented
from service.api.responses.metrics import Segments
from service.api.responses.report import ArmTransitions, Plan, Report, Timeline
from service.api.routes.route import Route
from service.api.routes.shared import EXPERIMENT, KEYED, PROBLEMS, json_response, key_of, store_of
from service.experiments.reporting.metrics import Scorecard
from service.experiments.reporting.planning import PlanRequest, answer_plan
from service.experiments.reporting.report import compare_transitions, report
from service.store import queries

router = APIRouter(tags=["Results"], responses=PROBLEMS, route_class=Route)


@router.get(f"{EXPERIMENT}/report", response_model=Report, openapi_extra=KEYED)
@needs(Permission.READ)
async def get_report(request: Request) -> Response:
    """The leaders, each arm's mean and interval, the lift, and warnings."""
    key = key_of(request)
    answer = await store_of(request).read(
        lambda database: orjson.dumps(report(queries.load_experiment(database, key)))
    )
    return json_response(answer)


@router.get(f"{EXPERIMENT}/segments", response_model=Segments, openapi_extra=KEYED)
@needs(Permission.READ)
async def get_segments(request: Request) -> Response:
    """Every metric by arm, within each value of the `segments` features."""
    key = key_of(request)
    answer = await store_of(request).read(
        lambda database: Scorecard(
            queries.load_experiment(database, key, segments=True)
        ).describe_segments()
    )
    return json_response(answer)


@router.get(f"{EXPERIMENT}/timeline", response_model=Timeline, openapi_extra=KEYED)
@needs(Permission.READ)
async def get_timeline(
    request: Request,
    arm: Annotated[
        list[str] | None, Query(max_length=50, description="By default, the eight most played.")
    ] = None,
) -> Response:
    """Plays and means at up to 130 points, spread over all the rounds so far."""
    key = key_of(request)
    return json_response(await store_of(request).read(queries.get_timeline, key, arm or []))


@router.get(f"{EXPERIMENT}/arm", response_model=ArmTransitions, openapi_extra=KEYED)
@needs(Permission.READ)
async def get_arm(request: Request, name: Annotated[str, Query(max_length=200)]) -> Response:
    """One arm's observed transitions beside the model's."""
    key = key_of(request)
    answer = await store_of(request).read(
        lambda database: compare_transitions(queries.load_experiment(database, key), name)
    )
    return json_response(answer)


@router.post("/v1/plan", response_model=Plan, responses=documented(408, 413, 415))
@needs(Permission.READ)
async def plan(request: Request, body: PlanRequest) -> Response:
    """By when an even split is `clear` in 80% of experiments. It reads and changes nothing."""
    return json_response(await store_of(request).read(lambda _: answer_plan(body)))
