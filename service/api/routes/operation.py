"""The routes for orchestrators and monitoring."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from service.api import responses
from service.api.problems import documented
from service.api.routes.shared import store_of
from service.experiments.refusals import Cause, Refusal
from service.store.connecting import check_ready
from service.store.errors import StoreError

router = APIRouter(tags=["Operation"])


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def check_health() -> responses.Health:
    """Whether the process answers. It does not touch the database."""
    return responses.Health(status="ok")


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", responses=documented(503))
async def check_readiness(request: Request) -> responses.Health:
    """Whether the database can be written to, and has this release's schema."""
    try:
        await store_of(request).probe(check_ready)
    except StoreError as error:
        raise Refusal(Cause.DATABASE_UNAVAILABLE, str(error)) from None
    return responses.Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse, responses=documented(403))
async def get_metrics(request: Request) -> Response:
    """This process's metrics, for Prometheus."""
    return Response(generate_latest(request.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/access", responses=documented(401, 403))
async def get_access(request: Request) -> responses.Caller:
    """The role of the caller's key. A client key gets 403 here, as on every read."""
    return responses.Caller(role=request.scope["role"])
