"""The routes for orchestrators and monitoring."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from service import VERSION
from service.api.access import Permission, needs
from service.api.problems import documented
from service.api.responses.base import Answer
from service.api.routes.route import Route
from service.api.routes.shared import store_of
from service.experiments.refusals import Cause, Refusal
from service.store.connecting import check_ready
from service.store.errors import StoreError


class Health(Answer):
    status: Literal["ok"]
    version: str


_HEALTHY = Health(status="ok", version=VERSION)

router = APIRouter(tags=["Operation"], route_class=Route)


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
@needs(Permission.OPEN)
async def check_health() -> Health:
    """Whether the process answers. It does not touch the database."""
    return _HEALTHY


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", responses=documented(503))
@needs(Permission.OPEN)
async def check_readiness(request: Request) -> Health:
    """Whether the database can be written to, and has this release's schema."""
    try:
        await store_of(request).probe(check_ready)
    except StoreError as error:
        raise Refusal(Cause.DATABASE_UNAVAILABLE, str(error)) from None
    return _HEALTHY


@router.get("/metrics", response_class=PlainTextResponse, responses=documented(403))
@needs(Permission.OPEN)
async def get_metrics(request: Request) -> Response:
    """This process's metrics, for Prometheus."""
    return Response(generate_latest(request.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)
