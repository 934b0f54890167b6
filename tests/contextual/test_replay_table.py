import json

import numpy as np
import pytest
from typer.testing import CliRunner

from markov_bandit import replay_table
from service.cli.main import app

pytestmark = pytest.mark.slow


@pytest.fixture
def table(tmp_path):
    """The label follows from a number and a category. One column has gaps, and one lists."""
    random = np.random.default_rng(0)
    rows = ["size,colour,age,shape,Kind"]
    for size, colour in zip(random.normal(size=90), ["red", "blue", "none"] * 30, strict=True):
        kind = "odd" if colour == "none" else "big" if size > 0 else "small"
        rows.append(f'{size},{colour},{random.choice(["NA", "3", "40"])},"[1, {size}]",{kind}')
    path = tmp_path / "table.csv"
    path.write_text("\n".join(rows))
    return path


def run(*arguments):
    return CliRunner().invoke(app, ["replay", *map(str, arguments)])


def test_regret_counts_wrong_choices_and_the_context_avoids_most(table):
    options = ["--label-column", "kind", "--rounds", 240, "--json"]
    found = json.loads(
        run(table, *options, "--policy", "contextual", "--policy", "thompson").stdout
    )
    contextual, blind = found["results"]
    assert found["arms"] == ["big", "odd", "small"]
    assert contextual["regret_mean"] + contextual["earned_mean"] == 240
    assert contextual["regret_mean"] < 50 < 130 < blind["regret_mean"]


def test_a_run_follows_from_its_seed(table):
    first, again, other = (replay_table(table, "Kind", rounds=50, seed=s) for s in (1, 1, 2))
    assert first == again != other


def test_it_plays_through_a_server(table, server):
    found = replay_table(table, "Kind", rounds=30, url=server.url)
    (key,) = found.experiments
    logged = server.http.get(f"/v1/experiments/{key}/decisions").json()["items"]
    assert set(logged[0]["context"]) == {"size", "colour", "age", "shape"}
    assert sum(each["rewards"][0]["value"] for each in logged) == found["contextual"].earned_mean


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--label-column", "sort"], "no column is named 'sort'"),
        (["--label-column", "Kind", "--plays", 2], "leave out --plays"),
        (["--label-column", "Kind", "--minimize"], "options that describe a log"),
        (["--label-column", "Kind", "--rounds", 0], "at least 1"),
    ],
)
def test_bad_input_is_named(table, options, cause):
    result = run(table, *options)
    assert result.exit_code == 1
    assert cause in result.stderr
