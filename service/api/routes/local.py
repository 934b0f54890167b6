"""The routes of clients that decide for themselves."""

from fastapi import APIRouter, Request, Response

from service.api.access import Permission, needs
from service.api.responses.local import Allocation, AssignmentReceipt
from service.api.routes.route import Route
from service.api.routes.shared import EXPERIMENT, KEYED, WRITE_PROBLEMS, json_response, submit
from service.experiments.commands.allocating import ReadAllocation
from service.experiments.commands.assigning import TakeAssignments
from service.experiments.schemas.assignments import AssignmentsRequest

router = APIRouter(
    prefix=EXPERIMENT,
    tags=["Local decisions"],
    responses=WRITE_PROBLEMS,
    route_class=Route,
    generate_unique_id_function=lambda route: route.name,
)


@router.get(
    "/allocation",
    response_model=Allocation,
    responses={304: {"description": "The `ETag` given in `If-None-Match` still stands."}},
    openapi_extra=KEYED,
)
@needs(Permission.READ_ALLOCATION)
async def read_allocation(request: Request) -> Response:
    """All that a client needs to decide as the policy would."""
    allocation = await submit(request, ReadAllocation())
    etag = f'"{allocation.version}"'
    headers = {"ETag": etag, "Cache-Control": "private, no-cache"}
    # A proxy that compresses marks the tag as weak.
    known = request.headers.get("if-none-match", "").split(",")
    if any(tag.strip().removeprefix("W/") in (etag, "*") for tag in known):
        return Response(status_code=304, headers=headers)
    return Response(allocation.document, headers=headers, media_type="application/json")


@router.post("/assignments", response_model=AssignmentReceipt, openapi_extra=KEYED)
@needs(Permission.SERVE)
async def send_assignments(request: Request, body: AssignmentsRequest) -> Response:
    """Logs decisions that clients made, all or nothing. Repeats are harmless."""
    return json_response(await submit(request, TakeAssignments(body)))
