"""The guards around routes: none skips a dependency, and none answers outside its model."""

import asyncio

import httpx
import pytest
import structlog
from fastapi import APIRouter, Depends, FastAPI, Request, Response

from service.api.access import Permission, needs
from service.api.logs import configure_logs
from service.api.responses.traffic import RewardReceipt
from service.api.routes.route import Route, add_fast_routes
from service.api.routes.shared import json_response
from service.experiments.schemas.requests import DecisionRequest
from tests.support.checked_answers import CheckedAnswers

RECEIPT = {"accepted": 1, "duplicates": 0, "late": 0}


@pytest.mark.parametrize("level", ["route", "router", "inclusion", "app"])
def test_a_fast_route_refuses_a_dependency_at_any_level(level):
    def at(place):
        return [Depends(lambda: None)] * (place == level)

    router = APIRouter(route_class=Route, dependencies=at("router"))

    @router.post("/decide", dependencies=at("route"))
    @needs(Permission.VISIT)
    async def decide(request: Request, body: DecisionRequest) -> Response: ...

    app = FastAPI(dependencies=at("app"))
    app.include_router(router, dependencies=at("inclusion"))
    with pytest.raises(TypeError, match="decide has dependencies"):
        add_fast_routes(app, router)


def test_a_route_must_declare_its_permission():
    with pytest.raises(TypeError, match="must declare its permission"):
        APIRouter(route_class=Route).get("/v1/it")(lambda: None)


@pytest.mark.parametrize(
    ("receipt", "status"),
    [
        (RECEIPT, 200),
        (RECEIPT | {"late": "oops"}, 500),
        (RECEIPT | {"late": "0"}, 500),
        (RECEIPT | {"undocumented": 0}, 500),
        ({"accepted": 1}, 500),
    ],
)
def test_under_test_an_answer_outside_its_model_is_a_failure(receipt, status):
    app = FastAPI()
    app.get("/v1/it", response_model=RewardReceipt)(lambda: json_response(receipt))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(CheckedAnswers(app)))
    assert asyncio.run(client.get("http://localhost/v1/it")).status_code == status


def test_a_logged_failure_shows_where_it_arose_but_not_its_data(capfd, monkeypatch):
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    configure_logs("info")
    context = {"email": "visitor@shop.example"}
    try:
        float(context["email"])
    except ValueError:
        structlog.get_logger().exception("request failed")
    finally:
        structlog.reset_defaults()
    logged = capfd.readouterr().err
    assert "ValueError" in logged
    assert "test_route_classes.py" in logged
    assert "visitor@" not in logged
