import json

import pytest
from typer.testing import CliRunner

from markov_bandit import simulate
from service.cli.main import app
from service.lab.simulation.scenario import SCENARIOS

SHORT = ("--runs", 2, "--rounds", 60)
STOPPING = {"looks": 3, "tolerance": 0.5, "stop_at": "close"}


def run(*arguments):
    return CliRunner().invoke(app, ["simulate", *map(str, arguments)])


def test_json_goes_to_stdout_and_progress_to_stderr():
    result = run("moulos", *SHORT, "--json")
    answer = json.loads(result.stdout)
    assert answer["lower_bound_constant"] == pytest.approx(24.579319)
    fields = {"policy", "label", "curve", "regret_mean", "regret_se", "regret_p95"}
    assert all(fields <= set(each) for each in answer["results"])
    assert "100%" in result.stderr


@pytest.mark.parametrize(
    ("flags", "option"),
    [
        (["--seed", 1], {"seed": 1}),
        (["--delay", 9], {"delay": 9}),
        (["--jitter", 9], {"jitter": 9}),
        (["--loss", 0.5], {"loss": 0.5}),
        (["--half-life", 5], {"half_life": 5}),
        (["--restless"], {"restless": True}),
        (["--learn-dynamics"], {"learn_dynamics": True}),
        (["--looks", 3, "--tolerance", 0.5, "--stop-at", "close"], STOPPING),
        (["--baselines"], {"baselines": True}),
    ],
)
def test_each_option_takes_effect_as_it_does_in_python(flags, option):
    def in_python(**options):
        found = simulate("sticky-0.05", ["thompson"], runs=2, rounds=60, **options)
        return found.to_json()["results"]

    answer = json.loads(run("sticky-0.05", *SHORT, "--policy", "thompson", "--json", *flags).stdout)
    assert answer["results"] == in_python(**option) != in_python()


def test_a_label_stays_text_in_the_table_and_the_plot(tmp_path):
    label, plot = "_[red]$x_$", tmp_path / "regret.svg"
    policy = json.dumps({"name": "klucb", "label": label})
    result = run("komiyama-1", *SHORT, "--policy", policy, "--plot", plot)
    assert label in result.stdout
    assert "C = 7.39" in result.stdout
    assert label in plot.read_text(encoding="utf-8")
    assert "C·ln t" in plot.read_text(encoding="utf-8")


def test_a_routing_scenario_runs_beside_its_balancers():
    answer = json.loads(run("tight", "--runs", 1, "--rounds", 300, "--json").stdout)
    assert len(answer["results"]) == 4
    assert answer["results"][0]["policy"] == "load_aware"


def test_the_help_names_every_built_in_scenario():
    (command,) = (each for each in app.registered_commands if each.callback.__name__ == "simulate")
    described = command.callback.__annotations__["scenario"].__metadata__[0].help
    assert all(name in described for name in SCENARIOS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["stiky"], "stiky: no such file or scenario; built in are"),
        (["broken.json"], "broken.json: line 2: not valid JSON"),
        (["moulos", "--policy", "{name"], "is not valid JSON"),
        (["moulos", "--plot", "regret.txt"], "ends in .png"),
        (["moulos", "--plot", "nowhere/regret.png"], "does not exist"),
        (["moulos", "--half-life", "0"], "half-life"),
        (["tight", "--delay", "3"], "--delay does not apply to a routing scenario"),
    ],
)
def test_bad_input_is_one_line_and_a_failure(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.json").write_text('{"plays": 1,\n}')
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert message in line
