import json
import random
from pathlib import Path

import pytest
from typer.testing import CliRunner

from markov_bandit import replay
from service.cli.main import app
from tests.support.experiments import LEARNED, Trial, reward

pytestmark = pytest.mark.slow

TRACES = Path(__file__).parents[3] / "shared" / "traces"


def written(path, **arms):
    rows = [f"{arm},{state}" for arm, states in arms.items() for state in states]
    path.write_text("\n".join(["arm,state", *rows]))
    return path


@pytest.fixture
def log(tmp_path):
    """Means of 0.8, 0.5 and 0.2, in streaks."""
    arms = {"[bold]a": [1] * 16 + [0] * 4, "b": [1] * 10 + [0] * 10, "c": [1] * 4 + [0] * 16}
    return written(tmp_path / "log.csv", **{arm: states * 5 for arm, states in arms.items()})


def run(*arguments):
    return CliRunner().invoke(app, ["replay", *map(str, arguments)])


def as_json(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_it_prints_each_arms_plays_and_the_regret_beside_uniform_play(log):
    lines = [line.split() for line in run(log, "--rounds", 2000).stdout.splitlines() if line]
    rows = {first: rest for first, *rest in lines[::-1]}
    plays = [int(rows[arm][1].replace(",", "")) for arm in ("[bold]a", "b", "c")]
    assert sum(plays) == 2000
    assert plays[0] > 1200
    regret = float(rows["round_robin_klucb"][0])
    assert regret == pytest.approx(0.3 * plays[1] + 0.6 * plays[2], abs=0.06)
    assert float(rows["uniform"][0]) == pytest.approx(0.3 * 2000, rel=0.07)


def test_json_has_one_result_for_each_policy_and_follows_the_seed(log):
    arguments = [log, "--rounds", 200, "--runs", 2, "--plays", 2, "--policy", "thompson"]
    arguments += ["--policy", '{"name": "klucb", "loglog_weight": 0}', "--policy", "thompson"]
    results = as_json(*arguments)["results"]
    assert [result["policy"] for result in results] == ["thompson", "klucb", "thompson"]
    assert len({result["label"] for result in results}) == 3
    assert {"curve", "regret_mean", "regret_se", "regret_p95"} <= results[0].keys()
    assert as_json(*arguments)["results"] == results != as_json(*arguments, "--seed", 1)["results"]


def test_the_default_policy_suits_the_options(log):
    assert replay(log, rounds=9, learn_dynamics=True).results[0].policy == "thompson"
    assert replay(log, rounds=9, restless=True).results[0].policy == "restless"


def test_the_keep_rule_pays_once_for_each_arm_that_it_has_to_pass(tmp_path):
    log = written(tmp_path / "log.csv", down=[0, 0], also_down=[0, 0], up=[1, 1])
    (result,) = replay(
        log, "keep_until_disappointed", rounds=50, model={"family": "bernoulli"}
    ).results
    assert result.plays == [2, 2, 46]


def test_restless_arms_give_a_gain_over_the_best_fixed_arm(log):
    found = replay(log, ["restless", "thompson"], rounds=1000, restless=True, runs=3)
    assert -200 <= found["restless"].regret_mean < -30
    assert found["restless"].regret_mean < found["thompson"].regret_mean


def test_a_given_model_names_the_states_in_any_order(tmp_path):
    log = written(tmp_path / "log.csv", a=["good", "good", "bad"], b=["bad"] * 3)
    model = LEARNED | {"states": LEARNED["states"][::-1]}
    found = replay(log, rounds=300, model=model)
    assert found.means == pytest.approx([2 / 3, 0])
    assert found["thompson"].plays[0] > 250


def test_a_log_of_real_values_plays_under_a_family_without_states(tmp_path):
    rng = random.Random(0)
    a, b = ([rng.gauss(mean, 1) for _ in range(400)] for mean in (0, 2))
    log = written(tmp_path / "log.csv", a=a, b=b)
    found = replay(log, rounds=500, model={"family": "gaussian", "sigma": 1})
    assert found.means == pytest.approx([sum(a) / 400, sum(b) / 400])
    assert found.results[0].plays[1] > 450


@pytest.mark.parametrize(
    "options",
    [
        ["--plays", 2],
        ["--levels", 2, "--minimize"],
        ["--restless", "--delay", 2, "--jitter", 5, "--loss", 0.2, "--half-life", 40],
        [
            "--policy",
            '{"name": "thompson", "label": "mine"}',
            "--policy",
            "ucb1",
            "--learn-dynamics",
        ],
    ],
)
def test_a_server_makes_the_same_decisions_as_a_run_in_process(server, log, options):
    options = [log, "--rounds", 100, *options]
    served = as_json(*options, "--url", server.url)
    assert served["results"] == as_json(*options)["results"]
    (key,) = served["experiments"]
    report = server.http.get(f"/v1/experiments/{key}/report").json()
    assert [arm["plays"] for arm in report["arms"]] == served["results"][0]["plays"]


@pytest.mark.parametrize(
    ("options", "model", "message"),
    [
        (["--plays", 4], None, "plays must be from 1 to the number of arms, 3"),
        (["--rounds", 0], None, "rounds must be at least 1"),
        (["--runs", 0], None, "runs must be at least 1"),
        (["--loss", 2], None, "loss is a share"),
        (["--half-life", 0], None, "the half-life must be"),
        (["--policy", "best"], None, "no policy has the name 'best'"),
        (["--learn-dynamics", "--policy", "klucb"], None, "needs transitions"),
        (["--model", "absent.json"], None, "absent.json: No such file"),
        ([], "{", "model.json: not valid JSON"),
        ([], '{"family": "markov"}', "model.json: states: Field required"),
        ([], json.dumps(LEARNED), "log.csv, line 18: unknown state '0'; the states are 'bad'"),
        ([], '{"family": "exponential"}', "log.csv, line 18: an exponential value is at least"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(log, tmp_path, options, model, message):
    if model is not None:
        (tmp_path / "model.json").write_text(model)
        options = ["--model", tmp_path / "model.json"]
    result = run(log, *options)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.skipif(not TRACES.is_dir(), reason="the real traces are not beside the checkout")
def test_restless_beats_the_best_fixed_radio_channels_and_the_keep_rule():
    policies = ["restless", "keep_until_disappointed"]
    found = replay(TRACES / "radio_5g_cqi.csv", policies, plays=2, rounds=3000, restless=True)
    assert found["restless"].regret_mean < min(-900, found[policies[1]].regret_mean)


def test_it_prints_what_each_policy_earned(tmp_path):
    log = written(tmp_path / "log.csv", a=[5, 5], b=[2, 2])
    options = [log, "--rounds", 100, "--policy", "keep_until_disappointed"]
    (result,) = as_json(*options)["results"]
    assert result["earned_mean"] == 5 * result["plays"][0] + 2 * result["plays"][1] > 480
    assert f"{result['earned_mean']:.1f}" in run(*options).stdout.split("Earned")[1]


@pytest.mark.parametrize("restless", [False, True])
def test_a_wide_log_of_costs_is_played_in_its_own_units(tmp_path, restless):
    rng = random.Random(0)
    rows = [[round(rng.lognormvariate(mu, 0.4), 1) for mu in (6, 5, 5.8)] for _ in range(300)]
    path = tmp_path / "log.csv"
    path.write_text("north,south,east\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    options = ["--wide", "--levels", 4, "--minimize", "--rounds", 600, *["--restless"] * restless]
    found = as_json(path, *options)
    assert found["means"] == pytest.approx(
        [sum(column) / 300 for column in zip(*rows, strict=True)]
    )
    (result,) = found["results"]
    assert result["plays"][1] > 500
    best = 600 * found["means"][1]
    assert result["earned_mean"] - result["regret_mean"] == pytest.approx(best, rel=0.02)
    assert 0 < result["regret_mean"] < found["uniform"]["regret_mean"] / 4


def test_an_adaptive_experiments_export_is_called_biased(server, log, tmp_path):
    trial = Trial(server.http, policy={"name": "thompson"})
    for round_ in range(30):
        trial.tell(reward(trial.batch(1)[0], "good" if round_ % 4 else "bad"))
    (tmp_path / "export.csv").write_bytes(server.http.get(f"{trial.path}/export").content)
    result = run(tmp_path / "export.csv", "--rounds", 20)
    assert result.exit_code == 0
    assert "biased" in result.stderr
    assert "markov-bandit evaluate" in result.stderr
    assert replay(log, rounds=20).warnings == []
