"""Putting the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.routing import APIRoute, iter_route_contexts
from fastapi_offline import FastAPIOffline

from service import VERSION
from service.api.access import Authenticator, Permission
from service.api.config import Config, webhook_keys
from service.api.keyring import Keyring
from service.api.metrics import Metrics
from service.api.middleware import Middleware
from service.api.monitor import Monitor
from service.api.problems import Problem, handle_problems
from service.api.routes import (
    definitions,
    experiments,
    local,
    log,
    ofrep,
    operation,
    results,
    teams,
    traffic,
)
from service.api.routes.route import Route, add_fast_routes
from service.api.webhook import Webhook
from service.dashboard.routes import add_dashboard
from service.store.backends.database import Database
from service.store.background import Task
from service.store.retention import Retention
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
        keyring = Keyring(store)
        tasks: dict[str, Task] = {"keys": keyring.run, **monitor.tasks}
        if config.retention is not None:
            tasks["retention"] = Retention(store, config.retention).run
        if config.webhook_url is not None:
            keys = webhook_keys(config.webhook_secret)
            webhook = Webhook(store, str(config.webhook_url), keys, metrics.webhook_failures)
            tasks["webhook"] = webhook.run
        async with store.running(**tasks):
            yield {"store": store, "metrics": metrics, "keyring": keyring}

    app = FastAPIOffline(
        title="markov-bandit",
        version=VERSION,
        description=_DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # `Middleware` does that.
        swagger_ui_parameters={"validatorUrl": None},
    )
    for module in (traffic, local, experiments, definitions, results, log, ofrep, teams, operation):
        if module.router.route_class is APIRoute:
            raise TypeError(f"{module.__name__} would check no key: give it route_class=Route")
        app.include_router(module.router)
    add_fast_routes(app, traffic.router)
    add_dashboard(app)
    handle_problems(app)
    authenticator = Authenticator(config, any_host=any_host)
    app.add_middleware(Middleware, authenticator=authenticator, metrics=metrics)
    if config.cors_origins:
        _allow_origins(app, config.cors_origins)
    _complete_openapi(app)
    return app


def _allow_origins(app: FastAPI, origins: list[str]) -> None:
    """The outermost layer: a preflight has no key, and a page must be able to read a refusal."""
    app.add_middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_methods=["GET", "POST", "PUT", "PATCH", "DELETE"],
        allow_headers=[
            "Authorization",
            "Idempotency-Key",
            "If-None-Match",
            "X-API-Key",
            "X-Request-Id",
            "traceparent",
            "tracestate",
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
    """Adds what FastAPI cannot see: the problem schema and each route's permission."""
    generate = app.openapi

    @cache
    def complete() -> dict[str, Any]:
        document = generate()
        problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        components = document["components"]
        components["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for each in iter_route_contexts(app.routes):
            route = each.original_route
            if isinstance(route, Route) and route.permission is not Permission.OPEN:
                for method in route.methods or ():
                    operation = document["paths"][each.path][method.lower()]
                    operation["security"] = [{"key": []}, {}]
                    operation["x-permission"] = route.permission.value
        return document

    app.openapi = complete  # type: ignore[method-assign]
