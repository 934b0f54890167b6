import json
import uuid
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from markov_bandit import fit
from service.cli.main import app
from tests.support.experiments import BERNOULLI, Trial, reward

RADIO = Path(__file__).parents[3] / "shared" / "traces" / "radio_5g_cqi.csv"
STATES = ["down"] * 10 + ["up"] * 40


def run(*arguments):
    return CliRunner().invoke(app, ["fit", *map(str, arguments)])


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "hosts.csv"
    rows = [f"{minute};[red]a;{state}\n" for minute, state in enumerate(STATES * 20)]
    path.write_text("Minute;Host;Health\n" + "".join(reversed(rows)))
    return [path, "--arm-column", "host", "--state-column", "health", "--time-column", "minute"]


def test_the_model_goes_to_stdout_and_the_report_to_stderr(log):
    result = run(*log, "--reward", "up=1,5", "--reward", "down=-1")
    model = json.loads(result.stdout)
    assert model["states"] == [{"name": "down", "reward": -1}, {"name": "up", "reward": 1.5}]
    assert model["transitions"][0][1] == pytest.approx(20 / 200, rel=0.05)
    assert model["transitions"][1][0] == pytest.approx(19 / 799, rel=0.05)
    assert "[red]a" in result.stderr


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        (["up=1"], "hosts.csv, line 42: the state 'down' is not a number"),
        (["up"], "must be a state and a number"),
        (["up=nan"], "must be a state and a number"),
        (["up=1,000"], "ambiguous"),
        (["up=1", "up=2"], "two rewards"),
    ],
)
def test_bad_input_gets_one_line(log, rewards, message):
    result = run(*log, *(f"--reward={reward}" for reward in rewards))
    assert (result.exit_code, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert message in line


@pytest.mark.parametrize("format_", ["csv", "jsonl"])
def test_an_experiments_export_gives_a_model_that_the_service_takes(server, tmp_path, format_):
    key, states = uuid.uuid4().hex, [{"name": "-bad", "reward": 0}, {"name": "good", "reward": 2}]
    definition = {"arms": ["=a", "b"], "plays": 2, "model": {"family": "markov", "states": states}}
    server.http.post("/v1/experiments", json={"key": key, **definition}).raise_for_status()
    path = f"/v1/experiments/{key}"
    decisions = server.http.post(f"{path}/decisions/batch", json={"count": 120}).json()["items"]
    # Every change of state hides behind a lost reward, so no switch may be counted.
    rewards = [
        {"decision_id": decision["id"], "arm": "=a", "state": states[index // 10 % 2]["name"]}
        for index, decision in enumerate(decisions)
        if index % 10
    ]
    server.http.post(f"{path}/rewards", json={"rewards": rewards}).raise_for_status()
    export = server.http.get(f"{path}/export", params={"format": format_}).raise_for_status()
    (tmp_path / "export").write_bytes(export.content)
    model = json.loads(run(tmp_path / "export").stdout)
    assert model["states"] == states
    assert model["transitions"][0][1] < 0.01
    again = {**definition, "key": f"{key}-fitted", "model": model}
    assert server.http.post("/v1/experiments", json=again).status_code == 201


@pytest.mark.parametrize("format_", ["csv", "jsonl", "parquet"])
def test_names_come_back_from_an_export_exactly(server, tmp_path, format_):
    arms = ["a", " a", "a ", "'a", " =1+1", "a;=1+1", "a;'b", '"a"', "-1", "NA", "Total"]
    states = [{"name": name, "reward": reward} for reward, name in enumerate(["-", " -", "1"])]
    trial = Trial(server.http, arms=arms, plays=11, model={"family": "markov", "states": states})
    for decision, state in zip(trial.batch(3), states, strict=True):
        trial.tell(*(reward(decision, state["name"], arm) for arm in arms))
    export = server.http.get(f"{trial.path}/export", params={"format": format_})
    (tmp_path / "export").write_bytes(export.raise_for_status().content)
    fitted = fit(tmp_path / "export")
    assert sorted(fitted.log.arms) == sorted(arms)
    assert fitted.model["states"] == states


def test_warnings_and_gaps_are_in_the_report_and_not_in_the_model(tmp_path):
    rows = [f"{arm},{state}" for arm in ("east", "East") for state in [*"0011", "NA", *"1100"]]
    (tmp_path / "log.csv").write_text("\n".join(["arm,state", *rows, "Total,8"]))
    result = run(tmp_path / "log.csv")
    assert [state["name"] for state in json.loads(result.stdout)["states"]] == ["0", "1"]
    for remark in ("line 20: 'Total,8'", "differ only in spelling", "2 states, and 2 gaps"):
        assert remark in result.stderr


def chains(arm, switch, seed, rounds=3000):
    states = np.cumsum(np.random.default_rng(seed).random(rounds) < switch) % 2
    return [{"arm": arm, "state": ("bad", "good")[state]} for state in states]


def contradictions(server, key):
    checks = server.http.get(f"/v1/experiments/{key}/report").json()["checks"]
    return [check for check in checks if "model-mismatch" in check.values()]


def test_a_live_experiment_is_refitted_in_place_from_its_own_log(server):
    states = [{"name": name, "reward": x} for name, x in (("good", 1), ("bad", 0), ("unseen", 2))]
    model = {"family": "markov", "states": states, "transitions": [[0.4, 0.4, 0.2]] * 3}
    trial = Trial(server.http, model=model)
    history = {"observations": chains("a", 0.05, 0) + chains("b", 0.05, 1)}
    server.http.post(f"{trial.path}/history", json=history).raise_for_status()
    assert contradictions(server, trial.key)
    result = run("--refit", trial.key, "--url", server.url)
    assert result.exit_code == 0, result.stderr
    live = server.http.get(trial.path).json()
    assert live["model"] == json.loads(result.stdout)
    assert [state["name"] for state in live["model"]["states"]] == ["good", "bad", "unseen"]
    assert live["model"]["transitions"][0] == pytest.approx([0.95, 0.05, 0], abs=0.01)
    assert (live["policy"]["name"], trial.total("observations")) == ("round_robin_klucb", 6000)
    assert not contradictions(server, trial.key)


@pytest.mark.parametrize("real", [False, True])
def test_the_advice_for_arms_that_no_shared_model_fits_ends_the_contradiction(
    server, tmp_path, real
):
    log, key = RADIO if real else tmp_path / "log.csv", uuid.uuid4().hex
    if not real:
        rows = chains("a", 0.02, 0) + chains("b", 0.4, 1)
        log.write_text(
            "arm,state\n" + "".join(f"{r['arm']},{r['state'] == 'good'}\n" for r in rows)
        )
    elif not log.exists():
        pytest.skip("the 5G trace is not at hand")
    created = CliRunner().invoke(app, ["import", key, str(log), "--create", "--url", server.url])
    assert f"fit --refit {key} --learn-dynamics" in created.stderr
    assert "learn the dynamics" in json.dumps(contradictions(server, key))
    assert run("--refit", key, "--learn-dynamics", "--url", server.url).exit_code == 0
    assert not contradictions(server, key)
    assert server.http.get(f"/v1/experiments/{key}").json()["policy"]["name"] == "thompson"


def test_a_refit_needs_a_server_a_markov_model_and_a_log(server):
    assert "give both --refit KEY and --url" in run("--refit", "links").stderr
    assert "name a log" in run().stderr
    for fields, cause in (({"model": BERNOULLI}, "has no transitions"), ({}, "no rewards yet")):
        assert cause in run("--refit", Trial(server.http, **fields).key, "--url", server.url).stderr
