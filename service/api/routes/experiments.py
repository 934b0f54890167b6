"""The routes that set up and change experiments."""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from service.api.access import Permission, authorize, needs
from service.api.responses.experiments import (
    ChangePage,
    Experiment,
    ForgetReceipt,
    HistoryReceipt,
)
from service.api.responses.listing import ExperimentPage
from service.api.responses.log import SubjectHashes
from service.api.routes.route import Route
from service.api.routes.shared import (
    EXPERIMENT,
    KEYED,
    PROBLEMS,
    REPEATABLE,
    WRITE_PROBLEMS,
    Cursor,
    Limit,
    json_response,
    key_of,
    principal_of,
    store_of,
    submit,
    submit_once,
)
from service.experiments.commands.forgetting_subjects import Forget
from service.experiments.commands.history import ImportHistory
from service.experiments.commands.managing import AddArms, ChangeArms, ChangeExperiment
from service.experiments.schemas.definition import Definition, ExperimentChanges, Status
from service.experiments.schemas.events import ForgetRequest
from service.experiments.schemas.fields import TEXT_PATTERN
from service.experiments.schemas.history import HistoryRequest
from service.experiments.schemas.requests import (
    ArmChanges,
    NewArms,
)
from service.store import lifecycle, listing, queries

router = APIRouter(tags=["Experiments"], responses=PROBLEMS, route_class=Route)
_change = partial(
    router.api_route,
    response_model=Experiment,
    responses=WRITE_PROBLEMS,
    openapi_extra=KEYED,
)
_Search = Annotated[
    str | None,
    Query(max_length=200, pattern=TEXT_PATTERN, description="Words of a key or a description."),
]
_Attention = Annotated[
    bool,
    Query(description="Only those with an undermining check, a breach or a verdict to act on."),
]
_EXISTS = {"model": Experiment, "description": "It exists, with this definition."}


@router.post(
    "/v1/experiments",
    status_code=201,
    response_model=Experiment,
    responses=WRITE_PROBLEMS | {200: _EXISTS},
)
@needs(Permission.MANAGE)
async def create_experiment(request: Request, body: Definition) -> Response:
    """Creates an experiment. Sending the same definition again is harmless."""
    caller = principal_of(request)
    authorize(caller, Permission.MANAGE, body.key)
    experiment, is_new = await store_of(request).create(body, caller.name)
    response = json_response(experiment, 201 if is_new else 200)
    response.headers["Location"] = request.scope["root_path"] + EXPERIMENT.format(key=body.key)
    return response


@router.get("/v1/experiments", response_model=ExperimentPage)
@needs(Permission.READ)
async def list_experiments(
    request: Request,
    limit: Limit = 100,
    cursor: Cursor = None,
    search: _Search = None,
    status: Status | None = None,
    verdict: Literal["clear", "close", "open"] | None = None,
    attention: _Attention = False,
    sort: listing.Sort = "created",
    order: Literal["asc", "desc"] = "asc",
) -> Response:
    """Lists experiments, by default oldest first, each with its latest verdict and checks."""
    caller, descending = principal_of(request), order == "desc"
    selection = listing.Selection(caller, search, status, verdict, attention, sort, descending)
    page = store_of(request).read(listing.list_experiments, selection, int(cursor or 0), limit)
    return json_response(await page)


@router.get(EXPERIMENT, response_model=Experiment, openapi_extra=KEYED)
@needs(Permission.READ)
async def get_experiment(request: Request) -> Response:
    """Reads an experiment's settings."""
    return json_response(await store_of(request).read(queries.get_experiment, key_of(request)))


@_change(EXPERIMENT, methods=["PATCH"])
@needs(Permission.MANAGE)
async def change_experiment(request: Request, body: ExperimentChanges) -> Response:
    """Pauses, freezes or resumes, or changes the policy or an option. What was learned stays."""
    return json_response(await submit(request, ChangeExperiment(body)))


@router.delete(EXPERIMENT, status_code=204, openapi_extra=KEYED)
@needs(Permission.MANAGE)
async def delete_experiment(request: Request) -> None:
    """Removes an experiment and its log."""
    await store_of(request).write(lifecycle.remove, key_of(request), principal_of(request).name)


@_change(f"{EXPERIMENT}/arms", methods=["POST"])
@needs(Permission.MANAGE)
async def add_arms(request: Request, body: NewArms) -> Response:
    """Adds arms. Names that the experiment has already are left as they are."""
    return json_response(await submit(request, AddArms(body)))


@_change(f"{EXPERIMENT}/arms", methods=["PATCH"])
@needs(Permission.MANAGE)
async def change_arms(request: Request, body: ArmChanges) -> Response:
    """Retires or restores arms. A retired arm's pending rewards are still taken."""
    return json_response(await submit(request, ChangeArms(body)))


@router.post(
    f"{EXPERIMENT}/history",
    response_model=HistoryReceipt,
    responses=WRITE_PROBLEMS,
    openapi_extra=REPEATABLE,
)
@needs(Permission.MANAGE)
async def import_history(request: Request, body: HistoryRequest) -> Response:
    """Learns from past observations, given in time order."""
    return json_response(await submit_once(request, ImportHistory(body), body))


@router.post(
    f"{EXPERIMENT}/forget",
    response_model=ForgetReceipt,
    responses=WRITE_PROBLEMS,
    openapi_extra=KEYED,
)
@needs(Permission.MANAGE)
async def forget_subjects(request: Request, body: ForgetRequest) -> Response:
    """Erases subjects' records and stored context. What was learned from them stays."""
    return json_response(await submit(request, Forget(body)))


@router.get(f"{EXPERIMENT}/changes", response_model=ChangePage, openapi_extra=KEYED)
@needs(Permission.READ)
async def list_changes(request: Request, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """What operators have changed, oldest first."""
    key, after = key_of(request), int(cursor or 0)
    return json_response(await store_of(request).read(queries.list_changes, key, after, limit))


@router.post(
    f"{EXPERIMENT}/subjects/hashes",
    response_model=SubjectHashes,
    responses=WRITE_PROBLEMS,
    openapi_extra=KEYED,
)
@needs(Permission.MANAGE)
async def hash_subjects(request: Request, body: ForgetRequest) -> Response:
    """What the export's `subject` column holds for these names, to join it with your own data."""
    key = key_of(request)
    return json_response(await store_of(request).read(queries.subject_hashes, key, body.subjects))
