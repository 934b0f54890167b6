import json
import math

import numpy as np
import pytest

from service.lab.errors import BadInput
from service.lab.logs.plays import Layout
from service.lab.logs.prompts import has_measures, read_labelled, read_prompts

NUMBERS = [400 + 2.5 * step for step in range(20)]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return save


@pytest.fixture
def feature(saved):
    def read(cells):
        rows = "".join(f"{'ab'[row % 2]}\t{cell}\n" for row, cell in enumerate(cells))
        _, contexts, warnings = read_labelled(saved("label\tprice\n" + rows), "label")
        return [context["price"] for context in contexts], warnings

    return read


@pytest.mark.parametrize("count", [3, 20])
@pytest.mark.parametrize("stray", ["unknown", "(not set)", "inf", "-Infinity", "#DIV/0!", "NA"])
def test_a_placeholder_among_numbers_is_a_missing_number(feature, stray, count):
    assert feature([*NUMBERS[:count], stray])[0] == [*NUMBERS[:count], None]


def test_any_other_word_among_many_numbers_is_missing_with_its_column_and_line(feature):
    values, (warning,) = feature([*NUMBERS, "ask us"])
    assert values == [*NUMBERS, None]
    assert "line 22: in the column 'price', 'ask us' is no number" in warning


@pytest.mark.parametrize(
    ("form", "scale"),
    [("${:.2f}", 1), ("{} €", 1), ("USD {}", 1), ("{}ms", 1), ("{} MB/s", 1), ("{}%", 100)],
)
def test_numbers_may_share_a_unit(feature, form, scale):
    values, warnings = feature(map(form.format, NUMBERS))
    assert (values, warnings) == (pytest.approx([number / scale for number in NUMBERS]), [])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([*(f"{number}ms" for number in NUMBERS), "1.2s"], "line 22: .*'price'.* different units"),
        (["1,250", "2,500"], "line 2: .*'price'.* could be 1250 or 1.25"),
        (['{"a": 1}', "{a: 1}"], "line 3: .*'price'.* not a JSON object"),
    ],
)
def test_a_feature_with_two_readings_is_refused_by_column_and_line(feature, cells, cause):
    with pytest.raises(BadInput, match=cause):
        feature(cells)


@pytest.mark.parametrize("cells", [["3G", "4G", "5G"], ["1", "2", "many"], ["none", "red", "?"]])
def test_categories_stay_categories(feature, cells):
    assert feature(cells) == (cells, [])


def test_objects_flatten_to_the_names_that_a_request_would_have(saved):
    row = {"label": "a", "team": {"size": 4}, "roles": ["editor"], "vector": [1, 2], "bot": False}
    rows = [row | {"context": {"plan": {"size": "s"}}}, {"label": "b", "late": 1}]
    _, contexts, _ = read_labelled(saved("\n".join(map(json.dumps, rows))), "label")
    assert [{k: v for k, v in each.items() if v is not None} for each in contexts] == [
        {"team.size": 4, "roles.editor": True, "vector": [1, 2], "bot": False, "plan.size": "s"},
        {"late": 1},
    ]


def test_a_labelled_table_drops_its_total_and_ignored_columns(saved):
    path = saved("id,x,label\n" + "7,1,a\n8,2,b\n" * 3 + "Total,9,\n")
    labels, contexts, (warning,) = read_labelled(path, "label", Layout(ignored_columns=["id"]))
    assert (labels, contexts) == (["a", "b"] * 3, [{"x": 1}, {"x": 2}] * 3)
    assert "line 8" in warning


MEASURES = (
    "topic,a:quality,a:dollars,b:v2:quality,b:v2:dollars\nmaths,1,$0.01,0.5,$2\nart,0,,1,$3\n"
)


def test_columns_named_by_arm_and_measure_give_rewards_metrics_and_context(saved):
    path = saved(MEASURES + "Total,1,$0.01,1.5,$5\n")
    found = read_prompts(path)
    assert has_measures(path)
    assert (found.arms, found.values.tolist()) == (["a", "b:v2"], [[1, 0.5], [0, 1]])
    np.testing.assert_equal(found.metrics, {"dollars": np.array([[0.01, 2], [math.nan, 3]])})
    assert found.contexts == [{"topic": "maths"}, {"topic": "art"}]
    assert list(read_prompts(path, Layout(state_column="dollars")).metrics) == ["quality"]


def test_the_reward_is_chosen_by_its_name_and_never_by_its_place(saved):
    text = "a:cost,a:score,b:cost,b:score\n,,,\n-,-,-,-\n5,1,6,0\n"
    assert read_prompts(saved(text)).values.tolist() == [[1, 0]]
    with pytest.raises(BadInput, match="'cost', 'wins'; name the reward with --state-column"):
        read_prompts(saved(text.replace("score", "wins")))


def test_without_measures_each_column_is_an_arm(saved):
    path = saved("topic,a:80,b:80\nmaths,1,0\n")
    found = read_prompts(path, Layout(context_columns=["topic"]))
    assert not has_measures(path)
    assert (found.arms, found.contexts) == (["a:80", "b:80"], [{"topic": "maths"}])
