"""A shortcut through FastAPI for the routes in a client's request path."""

from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError


class FastRoute(APIRoute):
    """For an endpoint that takes `request` and `body`, and returns a Response.

    A well-formed request goes from bytes to the endpoint in one call to pydantic, because
    FastAPI's general handler costs more than a decision does. That handler gets all the rest, so
    errors read the same on every route.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        general = super().get_route_handler()
        endpoint = self.endpoint
        schema: TypeAdapter[Any] = TypeAdapter(get_type_hints(endpoint)["body"])

        async def handle(request: Request) -> Response:
            content = await request.body()
            if (
                content
                and request.scope["header_values"].get(b"content-type") != b"application/json"
            ):
                return await general(request)
            try:
                body = schema.validate_json(content or b"null")
            except ValidationError:
                return await general(request)
            response: Response = await endpoint(request, body)
            return response

        return handle
