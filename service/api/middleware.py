"""What every request passes through: who is calling, its id, its log line and its metrics.

It is one plain ASGI layer, since each further layer costs a noticeable share of a decision.
"""

import re
import secrets
from itertools import count
from time import perf_counter

import structlog
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api.access import Authenticator
from service.api.metrics import Metrics
from service.api.problems import problem_response
from service.api.uploads import Budget, Upload
from service.experiments.refusals import Cause, Refusal

_CLIENT_LEFT = 499  # Only ever logged, as nginx does.
_PROBES = ("/healthz", "/readyz")
_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")


class BrokenOff(Exception):
    """An answer that has begun cannot be finished. Its message is logged."""


class Middleware:
    def __init__(self, app: ASGIApp, authenticator: Authenticator, metrics: Metrics) -> None:
        self._app = app
        self._authenticator = authenticator
        self._metrics = metrics
        self._log = structlog.get_logger().bind()
        self._ids = count(secrets.randbits(40) << 40)
        self._budget = Budget()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = perf_counter()
        headers = scope["header_values"] = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%020x" % next(self._ids)
        status = 0
        scope["principal"] = None
        upload = scope["upload"] = Upload(self._budget, receive)

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if not status:
                upload.release()  # A client that reads slowly must not hold up other uploads.
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            # Uvicorn puts the root path in front.
            if scope["path"].removeprefix(scope["root_path"]) not in _PROBES:
                keyring = scope["state"]["keyring"]
                scope["principal"] = await self._authenticator.identify(headers, keyring)
            await self._app(scope, receive, send_with_id)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except BrokenOff as cause:  # Returning in mid-answer drops the connection.
            self._log.warning("answer broken off", request_id=request_id.decode(), cause=str(cause))
        except Exception as error:
            if not isinstance(error, Refusal):
                self._log.exception("request failed", request_id=request_id.decode())
                error = Refusal(Cause.INTERNAL, "The log has the cause, under this X-Request-Id.")
            if not status:
                await problem_response(error)(scope, receive, send_with_id)
        finally:
            upload.release()
            self._record(scope, request_id, status, perf_counter() - started)

    def _record(self, scope: Scope, request_id: bytes, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.record(scope["method"], route, status, seconds)
        caller = {}
        if (principal := scope["principal"]) is not None and principal.name is not None:
            caller["key"] = principal.name
        traceparent = scope["header_values"].get(b"traceparent")
        if traceparent is not None and _TRACEPARENT.fullmatch(traceparent):
            caller["traceparent"] = traceparent.decode()
        self._log.info(
            "request",
            request_id=request_id.decode(),
            method=scope["method"],
            path=scope["path"],
            status=status,
            milliseconds=round(seconds * 1000, 2),
            **caller,
        )
