"""A shortcut past FastAPI's layers and general handler, which cost more than a decision does."""

from inspect import signature

from fastapi import APIRouter, FastAPI, Request
from fastapi.routing import RouteContext, iter_route_contexts
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from service.api.routes.route import Route


def add_fast_routes(app: FastAPI, router: APIRouter) -> None:
    """Calls the endpoints of an included router directly. A later layer must answer refusals."""
    included = iter_route_contexts(app.routes)
    routes = [_plain(each) for each in included if each.original_route in router.routes]
    app.add_middleware(_FastRoutes, routes=routes)


class _FastRoutes:
    def __init__(self, app: ASGIApp, routes: list[Route]) -> None:
        self._app = app
        self._routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route in self._routes:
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
