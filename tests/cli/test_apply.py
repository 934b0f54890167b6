import json
import uuid

import pytest
from typer.testing import CliRunner

from service.cli.definition_files import read_definitions
from service.cli.main import app
from service.lab.errors import BadInput
from tests.support.experiments import answer, definition, pointers, problem

AWKWARD = """
key: {key}
description: 2.0
arms: [on, no, 1.10, 007, true, null]
model: {{family: bernoulli}}
control: no
tolerance: 5e-2
min_share: {{on: 0.1, 1.10: .1}}
holdout: {{share: 0.1, arms: [1.10]}}
audience: {{country: [NO, SE], bot: [false, null], zip: [01234, "7", 7]}}
overrides: {{1_000: 1.10}}
payloads: {{on: {{size: 1.10, bold: true, text: no}}}}
"""


@pytest.fixture
def key():
    return f"k{uuid.uuid4().hex}"


@pytest.fixture
def apply(server, tmp_path):
    def run(*texts, options=(), suffix="yaml"):
        files = [tmp_path / f"{number}.{suffix}" for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text)
        result = CliRunner().invoke(app, ["apply", *map(str, files), "--url", server.url, *options])
        return result.exit_code, result.output.splitlines()

    return run


def test_names_stay_names_and_a_second_run_changes_nothing(server, apply, key):
    text, path = AWKWARD.format(key=key), f"/v1/experiments/{key}"
    assert apply(text, options=["--dry-run"]) == (1, [f"{key}: would be created"])
    problem(server.http.get(path), 404)
    assert apply(text) == (0, [f"{key}: created"])
    live = answer(server.http.get(f"{path}/definition"))
    expected = {
        "description": "2.0",
        "arms": ["on", "no", "1.10", "007", "true", "null"],
        "control": "no",
        "tolerance": 0.05,
        "min_share": {"on": 0.1, "1.10": 0.1},
        "holdout": {"share": 0.1, "arms": ["1.10"]},
        "audience": {"country": ["NO", "SE"], "bot": [False, None], "zip": ["01234", "7", 7]},
        "overrides": {"1_000": "1.10"},
        "payloads": {"on": {"size": 1.1, "bold": True, "text": "no"}},
    }
    assert {field: live[field] for field in expected} == expected
    assert apply(text) == apply(text, options=["--dry-run"]) == (0, [f"{key}: unchanged"])
    assert apply(json.dumps(live, indent="\t"), suffix="json") == (0, [f"{key}: unchanged"])
    assert answer(server.http.get(f"{path}/changes"))["items"] == []


def test_changes_are_listed_line_by_line(apply, key):
    start = f"key: {key}\nmodel: {{family: bernoulli}}\n"
    apply(start + "arms: [a, b]\npayloads: {a: {size: 1, colour: red}}")
    changed = start + "arms: [a, c]\npayloads: {a: {size: 2, colour: red}}\ntraffic: 0.5"
    lines = ['  arms: retire "b"', '  arms: serve "c"', "  payloads.a.size: 1 -> 2"]
    lines.append("  traffic: 1.0 -> 0.5")
    for options, status, head in ((["--dry-run"], 1, "would be changed"), ([], 0, "changed")):
        code, (first, *rest) = apply(changed, options=options)
        assert (code, first, sorted(rest)) == (status, f"{key}: {head}", lines)


def test_a_fault_in_one_file_changes_no_experiment(server, apply, key):
    good, live = definition(key=key), definition()
    apply(json.dumps(live))
    status, (line,) = apply(json.dumps(good), json.dumps(live | {"goal": "minimize"}))
    assert status == 2
    assert f"1.yaml: {live['key']}:" in line
    assert "goal" in line
    problem(server.http.get(f"/v1/experiments/{key}"), 404)


def test_put_takes_its_key_from_the_path(server, key):
    body = definition()
    assert pointers(server.http.put(f"/v1/experiments/{key}", json=body)) == ["#/key"]
    del body["key"]
    assert pointers(server.http.put("/v1/experiments/-bad", json=body)) == ["#/key"]
    problem(server.http.put(f"/v1/experiments/{key}?dry-run=true", json=body), 422)
    assert answer(server.http.put(f"/v1/experiments/{key}", json=body), 201)["created"]


def test_a_file_may_hold_several_definitions_that_share_parts(tmp_path):
    file = tmp_path / "all.yml"
    file.write_text("- &base {key: 1.0, arms: [y, n]}\n- {<<: *base, key: b}\n---\nkey: c\n---\n")
    assert [each for _, each in read_definitions([file]).values()] == [
        {"key": "1.0", "arms": ["y", "n"]},
        {"key": "b", "arms": ["y", "n"]},
        {"key": "c"},
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("key: a\narms: [a\n", "line 3"),
        ("key: a\narms: []\narms: []", "line 3 has a repeated"),
        ("arms: [a, b]", "with a `key`"),
        ("key: a\n---\nkey: a", "also defined"),
        ("&loop [*loop]", "Cannot read"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    (file := tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(BadInput, match=cause):
        read_definitions([file])
