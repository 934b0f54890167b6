"""The routes for definitions that are kept in files, or are being typed into a form."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from service.api.access import Permission, needs
from service.api.problems import FieldProblem, documented
from service.api.responses.base import Answer
from service.api.responses.experiments import Experiment
from service.api.routes.route import Route
from service.api.routes.shared import (
    EXPERIMENT,
    KEYED,
    PROBLEMS,
    WRITE_PROBLEMS,
    json_response,
    key_of,
    principal_of,
    store_of,
    submit,
)
from service.experiments.commands.managing import PutDefinition
from service.experiments.refusals import Cause, Refusal, invalid
from service.experiments.reporting.views import live_definition
from service.experiments.schemas import conflicts
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.faults import KEY_ADVICE
from service.experiments.schemas.fields import KEY_PATTERN, Key
from service.experiments.settings import Settings
from service.store import queries

router = APIRouter(tags=["Experiments"], responses=PROBLEMS, route_class=Route)


class WantedDefinition(Definition):
    key: Key | None = Field(default=None, description="If given, as in the path.")  # type: ignore[assignment]


class FieldChange(Answer):
    field: str
    before: Any
    after: Any


class Applied(Answer):
    created: bool
    changes: list[FieldChange]
    """Empty if it matched already, or was created."""
    experiment: Experiment | None
    """Null in a dry run that would create it."""


class Review(Answer):
    errors: list[FieldProblem]
    """What creating it would be refused for."""
    warnings: list[str]
    policies: dict[str, str | None]
    """By name, why that policy cannot apply, or null if it can."""
    policy_fields: dict[str, list[str]]
    """By name, pointers to the fields that only some policies read, and that one does."""
    default_policy: str


@router.put(
    EXPERIMENT,
    response_model=Applied,
    responses=WRITE_PROBLEMS | {201: {"model": Applied, "description": "It was created."}},
    openapi_extra=KEYED,
)
@needs(Permission.MANAGE)
async def put_experiment(
    request: Request,
    body: WantedDefinition,
    dry_run: Annotated[bool, Query(description="Only list the changes.")] = False,
) -> Response:
    """Creates the experiment, or makes the live one match. What was learned stays."""
    if request.query_params.keys() - {"dry_run"}:  # A misspelt dry run must not be a real one.
        raise invalid("#", "the only query parameter is `dry_run`")
    key, store = request.path_params["key"], store_of(request)
    definition = _with_key(body, key)
    while True:
        with _suppressing(Cause.EXPERIMENT_NOT_FOUND):
            applied = await submit(request, PutDefinition(definition, dry_run))
            return json_response({"created": False, **applied})
        if dry_run:
            await store.build(lambda: Settings.new(definition))
            return json_response({"created": True, "changes": [], "experiment": None})
        with _suppressing(Cause.EXPERIMENT_EXISTS):  # Another request was first: match that one.
            experiment, is_new = await store.create(definition, principal_of(request).name)
            answer = {"created": is_new, "changes": [], "experiment": experiment}
            return json_response(answer, 201 if is_new else 200)


@router.get(f"{EXPERIMENT}/definition", response_model=Definition, openapi_extra=KEYED)
@needs(Permission.READ)
async def get_definition(request: Request) -> Response:
    """The live definition, in the form that PUT takes."""
    experiment = await store_of(request).read(queries.load_experiment, key_of(request))
    return json_response(live_definition(experiment.settings))


@router.post("/v1/review", response_model=Review, responses=documented(408, 413, 415))
@needs(Permission.READ)
async def review_definition(request: Request, body: Definition) -> Response:
    """For a form: the fields that conflict, and the policies that can apply. It stores nothing."""
    return json_response(await store_of(request).build(lambda: conflicts.review(body)))


def _with_key(body: WantedDefinition, key: str) -> Definition:
    if body.key not in (None, key):
        raise invalid("#/key", "must be the key in the path, or be left out")
    if not re.fullmatch(KEY_PATTERN, key):
        raise invalid("#/key", KEY_ADVICE)
    fields: dict[str, Any] = dict(body) | {"key": key}
    return Definition.model_construct(body.model_fields_set | {"key"}, **fields)


@contextmanager
def _suppressing(cause: Cause) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if refusal.cause != cause:
            raise
