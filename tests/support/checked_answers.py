"""The `markov-bandit` command, with every JSON answer held strictly to its route's model.

Tests run this in place of the plain command. An answer that does not fit becomes a 500 that says
why, so the test that caused it fails. Production pays nothing, as it never loads this file.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute, iter_route_contexts
from pydantic import TypeAdapter, ValidationError
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api import server
from service.api.problems import Problem
from service.cli import main

_JSON_TYPES = (b"application/json", b"application/problem+json")
_adapter = cache(TypeAdapter)


class CheckedAnswers:
    def __init__(self, app: FastAPI) -> None:
        self._app: ASGIApp = app
        self._models = dict(_models(app))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start: Message = {}

        async def check_and_send(message: Message) -> None:
            is_json = dict(message.get("headers", ())).get(b"content-type") in _JSON_TYPES
            if is_json and message["status"] not in (204, 304):
                start.update(message)
            elif not start:
                await send(message)
            elif fault := self._fault(scope, start, message["body"]):
                await PlainTextResponse(fault, 500)(scope, receive, send)
            else:
                await send(start)
                await send(message)

        is_api = "/v1/" in scope.get("path", "").removeprefix(scope.get("root_path", ""))
        await self._app(scope, receive, check_and_send if is_api else send)

    def _fault(self, scope: Scope, start: Message, body: bytes) -> str | None:
        answer = (scope["method"], getattr(scope.get("route"), "path", None), start["status"])
        is_problem = (b"content-type", b"application/problem+json") in start["headers"]
        model = Problem if is_problem else self._models.get(answer)
        if model is None:
            return f"The answer {answer} has no model in service/api/responses."
        try:
            _adapter(model).validate_json(body, strict=True, extra="forbid")
        except ValidationError as error:
            return f"The answer {answer} does not fit its model in service/api/responses: {error}"
        return None


def _models(app: FastAPI) -> Iterator[tuple[tuple[str, str | None, int], Any]]:
    for route in iter_route_contexts(app.routes):
        if isinstance(route.original_route, APIRoute):
            models = {status: each.get("model") for status, each in route.responses.items()}
            models[route.status_code or 200] = route.response_model
            for method in route.methods or ():
                for status, model in models.items():
                    yield (method, route.path, status), model


if __name__ == "__main__":
    run = server.run
    server.run = lambda app, *rest: run(CheckedAnswers(app), *rest)  # type: ignore
    main.app(prog_name="markov-bandit")
