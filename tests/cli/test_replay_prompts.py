import json

import pytest
from typer.testing import CliRunner

from service.cli.main import app


@pytest.fixture
def table(tmp_path):
    """The large model is always right, and the small one on easy prompts."""
    rows = ["task,small:quality,small:dollars,large:quality,large:dollars"]
    rows += ["easy,1,0.1,1,1.1", "hard,0,0.1,1,1.1"] * 20 + ["hard,0,0.1,,"]
    (path := tmp_path / "prompts.csv").write_text("\n".join(rows))
    return path


def run(*arguments):
    return CliRunner().invoke(app, ["replay", "--jobs", "1", *map(str, arguments)])


@pytest.mark.slow
def test_context_beats_the_best_fixed_mix_and_the_plot_shows_it(table, tmp_path):
    result = run(table, "--budget", 0.6, "--rounds", 400, "--json", "--plot", tmp_path / "q.svg")
    contextual, blind = json.loads(result.stdout)["results"]
    assert blind["best_mix"] == pytest.approx(0.75)
    assert 0.68 < blind["quality"] < 0.82 < 0.88 < contextual["quality"]
    assert max(blind["spending"], contextual["spending"]) < 0.63
    assert "missing cell: 1" in result.stderr
    assert "Best fixed mix" in (tmp_path / "q.svg").read_text()


def test_fixed_costs_name_the_models_and_a_budget_below_them_is_pointed_out(tmp_path):
    (path := tmp_path / "plain.csv").write_text("words,small,large\n" + "7,0,1\n9,1,1\n" * 5)
    costs = "--cost", "small=1", "--cost", "large=3", "--policy", "thompson"
    shown = run(path, *costs, "--budget", 0.5, "--budget", 2, "--rounds", 50).stdout
    assert "Routing among 2 models" in shown
    assert "0.7500" in shown
    assert "No budget below 1," in shown


def test_it_plays_through_a_server(table, server):
    options = "--policy", "thompson", "--rounds", 20, "--json", "--url", server.url
    found = json.loads(run(table, "--budget", 0.6, *options).stdout)
    report = server.http.get(f"/v1/experiments/{found['experiments'][0]}/report").json()
    assert report["trade_off"]["mean"] == pytest.approx(found["results"][0]["spending"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cost", "small=1"], "one --cost for each of small, large"),
        (["--cost", "small=x", "--cost", "large=1"], "a model and a number"),
        (["--cost", "small=-1", "--cost", "large=1"], "not negative"),
        (["--cost", "euros"], "or --cost dollars"),
        (["--budget", 0], "budget"),
        (["--budget", 1, "--policy", "uniform"], "cannot keep a budget"),
        (["--budget", 1, "--policy", "restless"], "restless"),
        (["--budget", 1, "--plays", 2], "leave out --plays"),
    ],
)
def test_bad_input_is_named(table, options, cause):
    result = run(table, *options)
    assert result.exit_code == 1
    assert cause in result.stderr
