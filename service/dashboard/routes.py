"""Serves the dashboard's static pages. They hold no data: the browser asks /v1 for it."""

import re
from collections.abc import Awaitable, Callable
from html import escape
from pathlib import Path

from fastapi import FastAPI
from starlette.datastructures import MutableHeaders
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HERE = Path(__file__).parent
_PAGES = {
    "/": "experiments.html",
    "/ui/{key}": "experiment.html",
    "/keys": "keys.html",
    "/record": "record.html",
}

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Revalidate every time, so that an upgrade never mixes old scripts with new pages.
    "Cache-Control": "no-cache",
}


def add_dashboard(app: FastAPI) -> None:
    """Adds the pages and `/assets/`, none of which appears in the OpenAPI document."""
    for path, name in _PAGES.items():
        app.add_route(path, _page(name), include_in_schema=False)
    app.mount("/assets", _assets(_HERE / "assets"))


def _page(name: str) -> Callable[[Request], Awaitable[HTMLResponse]]:
    """A page starts each link to this server with `{{root}}`, and scripts use `ROOT` of api.js."""
    template = _read(name)

    async def page(request: Request) -> HTMLResponse:
        html = template.replace("{{root}}", escape(request.scope["root_path"]))
        return HTMLResponse(html, headers=_HEADERS)

    return page


def _read(name: str) -> str:
    """A page, with each `{{parts/name.html}}` replaced by that file."""
    text = (_HERE / "pages" / name).read_text(encoding="utf-8")
    return re.sub(r"\{\{(parts/.+?)\}\}", lambda part: _read(part[1]), text)


def _assets(directory: Path) -> ASGIApp:
    files = GZipMiddleware(StaticFiles(directory=directory), compresslevel=3)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await files(scope, receive, send_with_headers)

    return serve
