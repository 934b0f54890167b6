"""The class of every route that takes a body."""

import re
from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any, get_type_hints

from fastapi import Request, Response
from fastapi.routing import APIRoute

from service.api.parsing import BodyParser
from service.experiments.refusals import Cause, Refusal

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_JSON = re.compile(rb"application/([^;]*\+)?json\s*(;.*)?", re.IGNORECASE)


class JsonRoute(APIRoute):
    """Builds the endpoint's `body` with `BodyParser`. FastAPI does the rest."""

    async def read_body(self, request: Request) -> Any:
        content = await request.body()
        content_type = request.scope["header_values"].get(b"content-type", b"")
        if content and not _JSON.fullmatch(content_type):  # What plain `curl -d` leads to.
            advice = "Send the body with the header Content-Type: application/json."
            raise Refusal(Cause.NOT_JSON, advice)
        return self._parser.parse(content)

    def get_route_handler(self) -> Handler:
        general = super().get_route_handler()
        if self.body_field is None:
            return general

        async def handle(request: Request) -> Response:
            return await general(_Parsed(request, await self.read_body(request)))

        return handle

    @cached_property
    def _parser(self) -> BodyParser:
        return BodyParser(get_type_hints(self.endpoint)["body"])


class _Parsed(Request):
    """Hands FastAPI the finished model, which it does not validate again."""

    def __init__(self, request: Request, model: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._request = request
        self._model = model

    async def body(self) -> bytes:
        return await self._request.body()

    async def json(self) -> Any:
        return self._model
