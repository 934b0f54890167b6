"""Putting the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.routing import iter_route_contexts
from fastapi_offline import FastAPIOffline

from service.api.auth import Access
from service.api.config import Config, webhook_key
from service.api.metrics import Metrics
from service.api.middleware import Middleware
from service.api.monitor import Monitor
from service.api.problems import Problem, handle_problems
from service.api.routes import experiments, local, log, ofrep, operation, results, traffic
from service.api.routes.fast_route import add_fast_routes
from service.api.routes.json_route import JsonRoute
from service.api.webhook import Webhook
from service.dashboard.routes import add_dashboard
from service.store.backends.database import Database
from service.store.store import Store

_DESCRIPTION = """\
Tells a client which M of K arms to play, and learns from the rewards that it reports.

A 2xx answer to a write means that it is on disk, and a 4xx that nothing changed. After a 503 or
no answer, retry with the same `Idempotency-Key`.
"""


def create_app(database: Database, config: Config, *, any_host: bool) -> FastAPI:
    metrics = Metrics()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        store = Store(database, config.cache_mb)
        metrics.watch(store.writer)
        monitor = Monitor(store, notify=config.webhook_url is not None)
        metrics.watch_checks(monitor)
        chores = [monitor.run()]
        if config.webhook_url is not None:
            key = webhook_key(config.webhook_secret)
            chores.append(Webhook(store, str(config.webhook_url), key).run())
        async with store.running(*chores):
            yield {"store": store, "metrics": metrics}

    app = FastAPIOffline(
        title="markov-bandit",
        version=version("markov-bandit"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
    )
    for module in (traffic, local, experiments, results, log, ofrep, operation):
        app.include_router(module.router)
    _check_body_routes(app)
    add_fast_routes(app, traffic.router)
    add_dashboard(app)
    handle_problems(app)
    app.add_middleware(Middleware, access=Access(config, any_host=any_host), metrics=metrics)
    if config.cors_origins:
        _allow_origins(app, config.cors_origins)
    _complete_openapi(app)
    return app


def _check_body_routes(app: FastAPI) -> None:
    for route in iter_route_contexts(app.routes):
        if getattr(route, "body_field", None) and not isinstance(route.original_route, JsonRoute):
            raise TypeError(f"{route.name} takes a body, so its router needs route_class=JsonRoute")


def _allow_origins(app: FastAPI, origins: list[str]) -> None:
    """The outermost layer: a preflight has no key, and a page must be able to read a refusal."""
    app.add_middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_methods=["GET", "POST", "PATCH", "DELETE"],
        allow_headers=[
            "Authorization",
            "Idempotency-Key",
            "If-None-Match",
            "X-API-Key",
            "X-Request-Id",
        ],
        expose_headers=[
            "Content-Disposition",
            "ETag",
            "Location",
            "Retry-After",
            "X-First-Round",
            "X-Last-Round",
            "X-Request-Id",
        ],
        max_age=7200,
    )


def _complete_openapi(app: FastAPI) -> None:
    """Adds what FastAPI cannot see: the problem schema and the keys that `Access` checks."""
    generate = app.openapi

    @cache
    def complete() -> dict[str, Any]:
        document = generate()
        problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        components = document["components"]
        components["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, operations in document["paths"].items():
            for each in operations.values() if path.startswith(("/v1", "/ofrep")) else ():
                each["security"] = [{"key": []}, {}]
        return document

    app.openapi = complete  # type: ignore[method-assign]
