"""A shortcut past FastAPI's general handler, which costs more than a decision does."""

from inspect import signature

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.routing import RouteContext, iter_route_contexts
from starlette.routing import Route

from service.api.routes.json_route import JsonRoute


def add_fast_routes(app: FastAPI, router: APIRouter) -> None:
    """Puts a direct call to each endpoint of an included router ahead of all other routes."""
    included = iter_route_contexts(app.routes)
    app.router.routes[:0] = [
        _fast(each) for each in included if each.original_route in router.routes
    ]


def _fast(included: RouteContext) -> Route:
    route = included.original_route
    assert isinstance(route, JsonRoute)
    endpoint, read_body = route.endpoint, route.read_body
    if included.dependencies or list(signature(endpoint).parameters) != ["request", "body"]:
        raise TypeError(
            f"{route.name} has dependencies or parameters, which a fast route would skip. "
            "It may take `request` and `body` only."
        )

    async def handle(request: Request) -> Response:
        request.scope["route"] = route  # Metrics are labelled with its path.
        response: Response = await endpoint(request, await read_body(request))
        return response

    return Route(included.path or "", handle, methods=route.methods, include_in_schema=False)
