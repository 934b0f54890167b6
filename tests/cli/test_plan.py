import json

import pytest
from typer.testing import CliRunner

from service.cli.main import app
from tests.support.experiments import answer, problem


def plan(options):
    return CliRunner().invoke(app, ["plan", *options.split()])


def test_the_command_and_the_route_give_the_same_plan(server):
    found = json.loads(plan("--rate 0.05 --lift 0.2 --per-day 1000 --json").stdout)
    body = {"rate": 0.05, "lift": 0.2, "per_day": 1000}
    assert answer(server.http.post("/v1/plan", json=body)) == found
    # A test that may be read only once needs 16,310.
    assert 1.5 < found["decisions"] / 16_310 < 2
    assert found["days"] == found["decisions"] / 1000
    assert f"{found['decisions']:,} decisions." in plan("--rate 0.05 --lift 0.2").stdout


def test_a_mean_and_a_spread_stand_in_for_a_rate():
    by_rate, by_mean, by_cost = (
        json.loads(plan(f"{options} --json").stdout)["decisions"]
        for options in (
            "--rate 0.5 --lift 0.1",
            "--mean 50 --sd 50 --lift 0.1",
            "--mean 50 --sd 50 --lift -0.1",
        )
    )
    assert by_cost == pytest.approx(by_mean, rel=0.05)  # Amounts vary less at a lower mean.
    assert by_mean == pytest.approx(by_rate, rel=0.15)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"rate": 0.5, "mean": 3, "sd": 1, "lift": 0.1}, "either rate"),
        ({"mean": 3, "lift": 0.1}, "either rate"),
        ({"rate": 0.5, "lift": 10}, "written 0.1"),
        ({"rate": 0.5, "lift": 0}, "must not be 0"),
        ({"rate": 0.5, "lift": 1e-9}, "so small a lift"),
        ({"rate": 5, "lift": 0.1}, "less than 1"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(server, body, complaint):
    assert complaint in problem(server.http.post("/v1/plan", json=body), 422)["detail"]
    result = plan(" ".join(f"--{name} {value}" for name, value in body.items()))
    assert result.exit_code
    assert complaint in result.output
