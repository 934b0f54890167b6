"""The routes of keys, and of the record of who changed what."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field, StringConstraints, model_validator

from service.api.access import Permission, needs
from service.api.problems import documented
from service.api.public import DEFAULT_RATE_LIMIT
from service.api.responses.base import Answer
from service.api.responses.listing import RecordPage
from service.api.routes.route import Route
from service.api.routes.shared import Limit, json_response, keyring_of, principal_of, store_of
from service.experiments.principal import SERVICE, Principal, Role
from service.experiments.records import timestamp
from service.experiments.schemas.fields import KEY_PATTERN, Key, Schema, example
from service.store import access_keys, listing

router = APIRouter(
    tags=["Keys and the record"], responses=documented(401, 403, 422, 503), route_class=Route
)

_MOST_STARS = 3  # Each further one multiplies the worst time of a match.
_Pattern = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._*-]{1,64}$")]
_RecordCursor = Annotated[
    str | None,
    Query(pattern=r"^[0-9]{1,18}-[0-9]{1,18}-[0-9]{1,9}$", description="A `next_cursor`."),
]


class NewKey(Schema):
    model_config = example({"name": "shop-pages", "role": "public", "experiments": ["shop-*"]})
    name: Key
    role: Role
    experiments: Annotated[list[_Pattern], Field(min_length=1, max_length=100)] | None = Field(
        default=None, description="Patterns of the keys that it reaches, where `*` is any text."
    )
    rate_limit: Annotated[int, Field(ge=1, le=1_000_000)] | None = Field(
        default=None,
        description="For `public`: decisions, rewards and events a second on each replica. "
        f"{DEFAULT_RATE_LIMIT:,} by default.",
    )

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.name == SERVICE.name:
            raise ValueError("the server makes its own changes under this `name`; use another")
        if any(pattern.count("*") > _MOST_STARS for pattern in self.experiments or ()):
            raise ValueError(f"a pattern in `experiments` may have {_MOST_STARS} stars")
        if self.role == "public":
            if self.experiments is None:
                raise ValueError('the `role` public needs `experiments`, such as ["shop-*"]')
            self.rate_limit = self.rate_limit or DEFAULT_RATE_LIMIT
        elif self.rate_limit is not None:
            raise ValueError("only the `role` public has a `rate_limit`")
        return self


class Caller(Answer):
    name: str | None
    """Null where the server asks for no key."""
    role: Role
    experiments: list[str] | None


class AccessKey(Caller):
    name: str
    rate_limit: int | None
    created_at: datetime


class CreatedKey(AccessKey):
    secret: str
    """It is never shown again."""


class KeyList(Answer):
    items: list[AccessKey]
    next_cursor: None


@router.get("/v1/access", response_model=Caller)
@needs(Permission.READ)
async def get_access(request: Request) -> Response:
    """The caller's key: its name, role and scope. A client key gets 403, as on every read."""
    return json_response(principal_of(request))


@router.post(
    "/v1/keys", status_code=201, response_model=CreatedKey, responses=documented(408, 409, 413, 415)
)
@needs(Permission.KEYS)
async def create_key(request: Request, body: NewKey) -> Response:
    """Makes a key, and shows its secret this once."""
    principal = Principal(body.name, body.role, tuple(body.experiments or ()) or None)
    key, secret = await keyring_of(request).create(
        principal, body.rate_limit, principal_of(request)
    )
    response = json_response(_describe(key) | {"secret": secret}, 201)
    response.headers["Cache-Control"] = "no-store"
    return response


@router.get("/v1/keys", response_model=KeyList)
@needs(Permission.KEYS)
async def list_keys(request: Request) -> Response:
    """The named keys. Those in the environment are not listed."""
    _, keys = await store_of(request).read(access_keys.read)
    return json_response({"items": [_describe(key) for key in keys or ()], "next_cursor": None})


@router.delete("/v1/keys/{name}", status_code=204, responses=documented(404))
@needs(Permission.KEYS)
async def revoke_key(request: Request, name: Annotated[str, Path(pattern=KEY_PATTERN)]) -> None:
    """Every replica refuses the key within 5 s."""
    await keyring_of(request).revoke(name, principal_of(request))


@router.get("/v1/changes", response_model=RecordPage)
@needs(Permission.READ)
async def list_all_changes(
    request: Request,
    limit: Limit = 100,
    cursor: _RecordCursor = None,
    experiment: Annotated[str | None, Query(pattern=KEY_PATTERN)] = None,
    order: Literal["asc", "desc"] = "asc",
) -> Response:
    """Every creation, change and deletion, and who made it. It outlives the experiments."""
    caller, descending = principal_of(request), order == "desc"
    page = store_of(request).read(
        listing.list_changes, caller, experiment, cursor, limit, descending=descending
    )
    return json_response(await page)


def _describe(key: access_keys.AccessKey) -> dict[str, Any]:
    limits = {"rate_limit": key.rate_limit, "created_at": timestamp(key.created_at)}
    return asdict(key.principal) | limits
