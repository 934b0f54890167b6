import json
from pathlib import Path

import numpy as np
import pytest
from estimators.bandits import cressieread, ips, snips
from typer.testing import CliRunner

from benchmarks.context.evaluation import WORLDS, adaptive_log, coverage
from markov_bandit import BadInput, evaluate
from service.cli.main import app
from tests.support.experiments import Trial
from tests.support.visitors import CONTEXTUAL, visit

pytestmark = pytest.mark.slow

OPEN_BANDIT = Path(__file__).parents[3] / "shared" / "logs" / "obd_bts_men.csv"


@pytest.fixture
def written(tmp_path):
    def write(rows, header="arm,value,propensity"):
        path = tmp_path / "log.csv"
        path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        return path

    return write


@pytest.mark.filterwarnings("ignore::DeprecationWarning:estimators")
def test_it_agrees_with_vowpal_wabbits_estimators(written):
    log = adaptive_log(WORLDS["equal arms"], seed=1)
    rows = list(zip(log.arms, log.scores, log.propensities, strict=True))
    found = evaluate(written(rows))
    for target, chances in {"uniform": [1 / 3] * 3, "arm:1": [0, 1, 0]}.items():
        theirs = ips.Estimator(), snips.Estimator(), cressieread.Interval()
        for estimator in theirs:
            for arm, value, propensity in rows:
                estimator.add_example(propensity, value, chances[arm])
        plain, normalised, interval = (estimator.get() for estimator in theirs)
        ours = found[target]
        assert (ours.ips, ours.snips) == pytest.approx((plain, normalised))
        assert ours.estimate == pytest.approx(normalised, abs=0.01)
        assert ours.interval == pytest.approx(interval, abs=0.02)


@pytest.mark.skipif(not OPEN_BANDIT.exists(), reason="the Open Bandit sample is not at hand")
def test_it_gives_the_known_figures_for_the_open_bandit_dataset():
    columns = {"arm_column": "item_id", "value_column": "click", "slot_column": "position"}
    found = evaluate(OPEN_BANDIT, "uniform", propensity_column="propensity_score", **columns)
    uniform = found["uniform"]
    assert (uniform.ips, uniform.snips) == pytest.approx((0.0030086, 0.0031894), abs=1e-7)
    assert uniform.effective_rows == pytest.approx(655.7, abs=0.05)
    assert uniform.interval[0] < 0.0046 < uniform.interval[1]  # As served uniformly.


def test_intervals_hold_on_adaptive_logs():
    found = coverage(WORLDS["hardly any floor"], logs=25)
    assert np.mean([held for held, *_ in found.values()]) > 0.9
    assert found["arm:2"][1] < 0.06


def test_the_contextual_target_finds_what_no_single_arm_earns(written):
    random = np.random.default_rng(0)
    arms, ages = random.integers(2, size=1_500), random.uniform(20, 60, 1_500)
    clicks = random.random(1_500) < np.where(arms == (ages > 40), 0.7, 0.2)
    path = written(zip(arms, clicks, [0.5] * 1_500, ages, strict=True), "arm,value,propensity,age")
    found = evaluate(path, context_columns=["age"])
    for target, truth in {"contextual": 0.7, "arm:0": 0.45, "uniform": 0.45}.items():
        assert found[target].estimate == pytest.approx(truth, abs=0.04)
    costs = evaluate(path, "contextual", context_columns=["age"], minimize=True)
    assert costs["contextual"].estimate == pytest.approx(0.2, abs=0.04)


def test_the_contextual_target_is_not_flattered_by_noise(written):
    random = np.random.default_rng(0)
    noise = random.normal(size=(600, 12))
    rows = [(random.integers(3), int(random.random() < 0.5), 1 / 3, *row) for row in noise]
    names = [f"x{at}" for at in range(12)]
    path = written(rows, ",".join(["arm,value,propensity", *names]))
    low, high = evaluate(path, "contextual", context_columns=names)["contextual"].interval
    assert low < 0.5 < high


@pytest.mark.parametrize("format_", ["csv", "jsonl", "parquet"])
def test_an_export_needs_no_options(server, tmp_path, format_):
    experiment = Trial(server.http, **CONTEXTUAL, min_share=0.5)
    visit(experiment, 200)
    experiment.decide()
    path = tmp_path / "export"
    path.write_bytes(server.http.get(f"{experiment.path}/export?format={format_}").content)
    found = evaluate(path)
    assert (found.rows, found["contextual"].estimate) == (200, pytest.approx(1, abs=0.02))
    assert found["arm:a"].estimate == pytest.approx(0.5, abs=0.02)
    assert "left out 1 plays" in found.warnings[0]


@pytest.mark.parametrize(
    ("rare", "cause"),
    [
        ([("b", 1, 1e-300)], "tiny propensities"),
        ([("b", 1, 0.9)] * 40, "little or no chance"),
        ([("b", 1, 0.01)] * 400, "propensities seem wrong"),
    ],
)
def test_it_says_when_the_log_cannot_answer(written, rare, cause):
    path = written([("a", at % 2, 0.999) for at in range(500)] + rare)
    result = CliRunner().invoke(app, ["evaluate", str(path), "--target", "arm:b"])
    assert cause in result.stdout
    result = CliRunner().invoke(app, ["evaluate", str(path), "--json"])
    results = json.loads(result.stdout, parse_constant=pytest.fail)["results"]
    assert cause in results[-1]["note"]
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([("a", 1, "")], {}, "has no propensities"),
        ([("a", 1, 0.5), ("b", 0, 0)], {}, "line 3: the propensity is 0"),
        ([("a", 1, 50)], {}, "line 2: the propensity is 50"),
        ([("a", "yes", 0.5)], {}, "line 2: the value"),
        ([("a", 1, 0.5)], {"targets": ["arm:z"]}, "no target 'arm:z'"),
        ([("a", 1, 0.5)], {"propensity_column": "p"}, "no column is named 'p'"),
        ([("a", 1, 0.5)], {"context_columns": ["Value"]}, "not known before a decision"),
    ],
)
def test_bad_input_is_named(written, rows, options, cause):
    with pytest.raises(BadInput, match=cause):
        evaluate(written(rows), **options)


def test_a_log_without_propensities_still_tells_what_it_earned(written):
    assert evaluate(written([("a", 1), ("b", 4)], "arm,value"), "logged")["logged"].estimate == 2.5


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_very_short_log_is_called_so(written, rows):
    found = evaluate(written([("ab"[at % 2], at, 0.5) for at in range(rows)]))
    assert "too short" in found["uniform"].note


def run(path, *options):
    return CliRunner().invoke(app, ["evaluate", str(path), "--json", *options])


@pytest.mark.parametrize("row", [("a", "", 0.5), ("b", "NA", 0.5), ("Total", 50, "")])
def test_a_row_that_fit_would_pass_over_is_passed_over_here(written, row):
    rows = [("ab"[at % 2], at % 4 // 2, 0.5) for at in range(100)]
    clean, found = evaluate(written(rows)), evaluate(written([*rows, row]))
    assert found.results == clean.results
    assert "line 102" in found.warnings[0]


@pytest.mark.parametrize(
    ("split", "share"), [("even", 0.5), ("a=0.8,b=0.2", 0.8), ("b=20%, a=80%", 0.8)]
)
def test_a_split_stands_in_for_the_propensities(written, split, share):
    arms = np.random.default_rng(0).choice(["a", "b"], 300, p=[share, 1 - share])
    rows = [
        (arm, at % 3, share if arm == "a" else round(1 - share, 9)) for at, arm in enumerate(arms)
    ]
    logged = json.loads(run(written(rows)).stdout)
    assert "leave out --split" in run(written(rows), "--split", split).stderr
    path = written([row[:2] for row in rows], "arm,value")
    assert "--split even" in run(path).stderr
    assert json.loads(run(path, "--split", split).stdout) == logged


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        ("a=1", "no share to the arm 'b'"),
        ("a=1,b=1,c=1", "names 'c', which no row has"),
        ("a=1,b=0", "above 0"),
        ("a=1,a=2", "each arm once"),
        ("half", "must be even"),
    ],
)
def test_a_split_must_give_each_arm_a_share(written, split, cause):
    assert cause in run(written([("a", 1), ("b", 0)], "arm,value"), "--split", split).stderr


def test_deterministic_choices_among_changing_candidates_give_no_interval(written):
    found = evaluate(
        written([("abc"[at // 200], at % (2 + at // 200) == 0, 1) for at in range(600)])
    )
    assert [result.target for result in found.results if result.interval] == ["logged"]
