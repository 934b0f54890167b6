import itertools
import random

import numpy as np
import pytest
from arro3.core import Array, DataType, Table
from arro3.io import write_parquet

from service.lab.errors import BadInput
from service.lab.logs.plays import Layout
from service.lab.logs.reading import read_log
from service.lab.logs.table import read_table


@pytest.fixture
def read(tmp_path):
    def read_text(text, **layout):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8")
        return read_log(tmp_path / "log.csv", Layout(**layout))

    return read_text


def runs(log):
    return {
        arm: [[log.states[state] for state in run] for run in sequences]
        for arm, sequences in zip(log.arms, log.sequences, strict=True)
    }


def long(**arms):
    return "arm;state\n" + "".join(f"{arm};{cell}\n" for arm in arms for cell in arms[arm])


WIDE = "north,south\n1,0.5\n0,1\n1,1\n"


@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        WIDE.replace(",", ";").replace(".", ","),
        "Links\nMarch,\n\n" + WIDE,
        ",north,south\n0,1,0.5\n1,0,1\n2,1,1\n",
        WIDE.replace("\n", ",\n"),
        WIDE + "2,2.5\n",
        WIDE + "Total,4.5\n",
        '{"north":1,"south":0.5}\n{"north":false,"south":1}\n{"north":true,"south":1}\n',
    ],
)
def test_a_wide_log_has_a_column_for_each_arm(read, text):
    assert runs(read(text, wide=True)) == {"north": [["1", "0", "1"]], "south": [["0.5", "1", "1"]]}


def test_a_wide_log_may_have_times_gaps_a_total_and_columns_of_different_lengths(read):
    text = "When,a,b\n3,1,\n1,0,1\n2,,0\nTotal,1,1\n"
    log = read(text, wide=True, time_column="when")
    assert runs(log) == {"a": [["0"], ["1"]], "b": [["1", "0"]]}
    assert log.gaps == 1
    assert "line 5: 'Total,1,1' looks like a summary" in log.warnings[0]


def test_errors_and_warnings_lead_to_the_options_that_a_wide_log_needs(read):
    with pytest.raises(BadInput, match="--wide"):
        read(WIDE)
    with pytest.raises(BadInput, match=r"line 2: the column 'day' .*--time-column"):
        read("day,a,b\n2025-01-01,0,1\n", wide=True)
    steps = "step,a,b\n" + "".join(f"{step},0,1\n" for step in range(9))
    assert "'step' only rises" in read(steps, wide=True).warnings[0]
    with pytest.raises(BadInput, match="several columns are named 'a'"):
        read("a,a\n0,1\n", wide=True)


@pytest.mark.parametrize(
    "missing", ["-", "NA", "", " ", "n/a", "#N/A", "NaN", "null", "None", "—", "--", "?", r"\N"]
)
def test_a_missing_value_is_a_gap_in_its_own_arm_only(read, missing):
    log = read(f"arm,state\na,1\nb,1\na,{missing}\nb,0\na,0\na,1\nc,{missing}\n")
    assert runs(log) == {"a": [["1"], ["0", "1"]], "b": [["1", "0"]]}
    assert log.gaps == 2
    assert "line 4" in log.warnings[0]
    assert "'c'" in log.warnings[1]


def test_a_state_with_a_reward_is_never_missing(read):
    assert runs(read(long(a=["NA", "1"]), rewards={"NA": -1})) == {"a": [["NA", "1"]]}


@pytest.mark.parametrize(
    "row", ["Total;812", "TOTAL:;812", "Grand Total;", "Average;0,6", "a Total;4", "Yhteensä;7"]
)
def test_a_summary_row_is_left_out_with_a_warning(read, row):
    log = read(long(a="11011", b="10101") + row)
    assert (log.arms, log.states) == (["a", "b"], ["0", "1"])
    (warning,) = log.warnings
    assert "line 12" in warning


def test_subtotals_are_left_out(read):
    log = read(long(a="10" * 5) + "Subtotal;5\n" + long(b="11" * 5) + "Subtotal;10\n")
    assert (log.arms, len(log.warnings)) == (["a", "b"], 2)


def test_a_summary_may_be_labelled_in_the_time_column(read):
    log = read("day,arm,state\n1,a,1\n2,a,0\nTotal,,1\n", time_column="day")
    assert runs(log) == {"a": [["1", "0"]]}


def test_a_real_arm_may_be_called_total_and_a_lone_last_row_is_kept_with_a_warning(read):
    assert read(long(a="10", total="01")).warnings == []
    log = read(long(a="11011", b="10101", c="1"))
    assert log.arms == ["a", "b", "c"]
    assert "line 12: the arm 'c' has only this row" in log.warnings[0]


@pytest.mark.parametrize(
    "names",
    [
        ["Caf\u00e9", "Cafe\u0301"],
        ["east", "East", "east.", "ｅａｓｔ"],
        ["eu-west", "EU West", "eu_west", "eu\u00a0west", "eu\u200bwest"],
    ],
)
def test_arms_that_differ_only_in_spelling_stay_apart_with_one_warning(read, names):
    log = read(long(**dict.fromkeys(names, "01")))
    assert log.arms == names
    (warning,) = log.warnings
    assert "differ only in spelling" in warning
    assert all(f"(line {2 + 2 * index})" in warning for index in range(len(names)))
    assert (
        "spelling"
        in read(f"{','.join(names)}\n{','.join('1' * len(names))}", wide=True).warnings[0]
    )


def test_names_that_really_differ_get_no_warning(read):
    names = ["10.0.1.11", "10.0.11.1", "1.5", "15", "-15", "C", "C++", "🙂", "🙁", "कि", "की"]
    assert read(long(**dict.fromkeys(names, "01"))).warnings == []


def test_levels_follow_the_gaps_in_the_values_and_their_rewards_are_the_means(read):
    log = read(long(a=[98, 100, 105, 800], b=[95, 102, 100, 104, 900, 96]), levels=2)
    assert log.rewards == [100, 850]
    assert log.up_to == [500]
    assert [log.chain(arm).tolist() for arm in (0, 1)] == [[0, 0, 0, 1], [0, 0, 0, 0, 1, 0]]


def test_no_other_cuts_leave_a_smaller_squared_error(read):
    rng = random.Random(3)
    values = np.sort([round(rng.gauss(-85, 9), 1) for _ in range(30)])
    log = read(long(a=values), levels=3)
    found = ((values - np.array(log.rewards)[log.chain(0)]) ** 2).sum()
    best = min(
        sum(part.var() * len(part) for part in np.split(values, cuts))
        for cuts in itertools.combinations(range(1, 30), 2)
    )
    assert found == pytest.approx(best)


@pytest.mark.parametrize("extra", [[], [1e11], [0] * 20_000, [10_000] * 300])
def test_ties_and_outliers_leave_no_level_nearly_empty(read, extra):
    rng = random.Random(0)
    values = np.array([round(rng.lognormvariate(5, 1), 1) for _ in range(8000)] + extra)
    log = read(long(a=values), levels=4)
    assert log.visits().min() >= len(values) / 16
    for level, (low, high) in enumerate(itertools.pairwise([-1, *log.up_to, np.inf])):
        assert log.rewards[level] == pytest.approx(values[(low < values) & (values <= high)].mean())


def test_measurements_may_share_a_unit(read):
    assert read(long(a=["-85 dBm", "-101dBm", "NA"]), levels=2).rewards == [-101, -85]
    with pytest.raises(BadInput, match=r"line 3: .* different units"):
        read(long(a=["412 ms", "1.2 s"]), levels=2)


def test_too_few_values_for_the_levels(read):
    assert "only 2 different values" in read(long(a="0101"), levels=4).warnings[0]
    with pytest.raises(BadInput, match="every value is 7"):
        read(long(a="77"), levels=2)
    with pytest.raises(BadInput, match="from 2 to 64"):
        Layout(levels=1)


def test_parquet_keeps_types_and_nulls(tmp_path):
    path = tmp_path / "log.parquet"
    columns = {
        "Arm": Array([7, 7, 7, 7], DataType.int64()),
        "state": Array([1.125, None, 2.0, 1.125], DataType.float64()),
        "ok": Array([True, False, None, True], DataType.bool()),
    }
    write_parquet(Table.from_pydict(columns), path)
    assert runs(read_log(path)) == {"7": [["1.125"], ["2", "1.125"]]}
    assert "row 2" in read_log(path).warnings[0]
    assert read_table(path, lambda keys: ["ok"]).columns == {"ok": ["true", "false", "", "true"]}
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(BadInput, match="cannot read this Parquet file"):
        read_log(path)


def test_an_export_keeps_spaces_in_names(read):
    rows = [f"1,d,{arm},1,reported,,1\n" for arm in ("a", " a", "a ", "'=a", " ")]
    log = read("round,decision_id,arm,play,status,state,value\n" + "".join(rows))
    assert log.arms == ["a", " a", "a ", "=a", " "]


def test_a_load_tests_quick_failures_get_a_warning(read):
    text = "label,elapsed,success\nsearch,412,true\ncart,3,false\ncart,5,false\n"
    log = read(text, arm_column="label", state_column="elapsed", levels=2, minimize=True)
    assert "line 3: success is false here, and in 2 rows" in log.warnings[0]


PROMPTS = (
    'prompt,small,large\n"Why is\nthe sky blue?",0,1\nWhat is the total of 2 and 2?,1,1\n42,0,0\n'
)


def test_a_column_of_prompts_is_named_and_can_be_ignored(read):
    with pytest.raises(BadInput, match=r"line 2: .* --ignore-column 'prompt'"):
        read(PROMPTS, wide=True)
    log = read(PROMPTS, wide=True, ignored_columns=["Prompt"])
    assert runs(log) == {"small": [["0", "1", "0"]], "large": [["1", "1", "0"]]}


@pytest.mark.parametrize(
    ("ignored", "message"), [("promt", "no column is named 'promt'"), ("arm", "cannot be ignored")]
)
def test_only_a_column_that_is_there_and_not_needed_can_be_ignored(read, ignored, message):
    with pytest.raises(BadInput, match=message):
        read("arm,state,prompt\na,1,x\n", ignored_columns=[ignored])


def test_money_and_percentages_are_numbers_but_a_state_like_5xx_is_a_name(read):
    assert read(long(a=["$1,200.50", "-$5", "($7.25)", "0"])).rewards == [-7.25, -5, 0, 1200.5]
    assert read(long(a=["12,5 %", "7%"])).rewards == [0.07, 0.125]
    with pytest.raises(BadInput, match=r"line 2: the state '2xx' is not a number.*--reward"):
        read(long(a=["2xx", "5xx"]))
    for cells in (["$5", "€5"], ["900", "1.2k"]):
        with pytest.raises(BadInput, match=r"line 3: .* different units"):
            read(long(a=cells), levels=2)


def test_a_key_that_the_first_json_object_lacks_is_still_read(read):
    assert runs(read('{"arm":"a"}\n{"arm":"a","state":1}\n')) == {"a": [["1"]]}
