"""The class of every route: it checks the permission, and only then reads and parses the body."""

import re
from collections.abc import Callable, Coroutine
from functools import cached_property
from inspect import signature
from typing import Any, get_type_hints

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.routing import APIRoute, RouteContext, iter_route_contexts
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from service.api.access import Permission, authorize
from service.api.parsing import BodyParser
from service.api.uploads import MAX_BODY_BYTES, SMALL_BODY_BYTES
from service.experiments.refusals import Cause, Refusal

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_JSON = re.compile(rb"application/([^;]*\+)?json\s*(;.*)?", re.IGNORECASE)


class Route(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        if not hasattr(endpoint, "permission"):
            raise TypeError(f"{endpoint.__name__} must declare its permission with @needs")
        self.permission: Permission = endpoint.permission
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Handler:
        general = super().get_route_handler()

        async def handle(request: Request) -> Response:
            content = await self._admit(request)
            if self.body_field is None:
                return await general(request)
            return await general(_Parsed(request, content, self._parse(request, content)))

        return handle

    async def call_directly(self, request: Request) -> Response:
        """For an endpoint that takes `request` and `body` alone, which FastAPI need not resolve."""
        content = await self._admit(request)
        response: Response = await self.endpoint(request, self._parse(request, content))
        return response

    async def _admit(self, request: Request) -> bytes:
        if self.permission is Permission.OPEN:
            return b""
        scope, most_bytes = request.scope, MAX_BODY_BYTES
        authorize(principal := scope["principal"], self.permission, scope["path_params"].get("key"))
        if principal.is_public:
            most_bytes = SMALL_BODY_BYTES  # So it cannot take the room of a backend's uploads.
            if limit := scope["state"]["keyring"].rate_limits.get(principal.name):
                limit.check()
        content: bytes = await scope["upload"].read(scope, most_bytes)
        return content

    def _parse(self, request: Request, content: bytes) -> Any:
        content_type = request.scope["header_values"].get(b"content-type", b"")
        if content and not _JSON.fullmatch(content_type):  # What plain `curl -d` leads to.
            advice = "Send the body with the header Content-Type: application/json."
            raise Refusal(Cause.NOT_JSON, advice)
        return self._parser.parse(content)

    @cached_property
    def _parser(self) -> BodyParser:
        return BodyParser(get_type_hints(self.endpoint)["body"])


class _Parsed(Request):
    """Hands FastAPI the finished model, which it does not validate again."""

    def __init__(self, request: Request, content: bytes, model: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._content = content
        self._model = model

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._model


def add_fast_routes(app: FastAPI, router: APIRouter) -> None:
    """Calls the endpoints of an included router directly. A later layer must answer refusals.

    FastAPI's own layers and handler would cost more than choosing the arms does.
    """
    included = iter_route_contexts(app.routes)
    routes = [_plain(each) for each in included if each.original_route in router.routes]
    app.add_middleware(_FastRoutes, routes=routes)


class _FastRoutes:
    def __init__(self, app: ASGIApp, routes: list[Route]) -> None:
        self._app = app
        self._by_last_segment = {route.path.rpartition("/")[2]: route for route in routes}
        if len(self._by_last_segment) < len(routes):
            raise TypeError("fast routes are found by their last segments, which must differ")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if route := self._by_last_segment.get(scope.get("path", "").rpartition("/")[2]):
            match, found = route.matches(scope)
            if match is Match.FULL:
                scope.update(found)
                response = await route.call_directly(Request(scope, receive))
                await response(scope, receive, send)
                return
        await self._app(scope, receive, send)


def _plain(included: RouteContext) -> Route:
    route = included.original_route
    assert isinstance(route, Route) and included.path == route.path
    if included.dependencies or list(signature(route.endpoint).parameters) != ["request", "body"]:
        raise TypeError(
            f"{route.name} has dependencies or parameters, which a fast route would skip. "
            "It may take `request` and `body` only."
        )
    return route
