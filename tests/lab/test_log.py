import json

import pytest

from service.lab.errors import BadInput
from service.lab.logs.plays import Layout
from service.lab.logs.reading import read_log

CLEAN = "arm,state\na,0.5\nb,2\na,2\na,0.5\n"
EXPORT_HEADER = [
    "round",
    "decision_id",
    "created_at",
    "slot",
    "arm",
    "play",
    "status",
    "state",
    "value",
    "reported_at",
    "holdout",
    "explored",
    "late_state",
    "late_value",
]


@pytest.fixture
def read(tmp_path):
    def read_text(text, **layout):
        path = tmp_path / "log.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_log(path, Layout(**layout))

    return read_text


def runs(log):
    return {
        arm: [[log.states[state] for state in run] for run in sequences]
        for arm, sequences in zip(log.arms, log.sequences, strict=True)
    }


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        f"```csv\n{CLEAN}```\n",
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("arm,state", " Arm , STATE"),
        CLEAN.replace("\n", "\n\n , \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("0.5", '"0,50"').replace("b,2", "b,2.0"),
        CLEAN.replace("a,2\n", "arm,state\na,2\n"),
        'Uplinks, by arm and "state\n\nsep=,\n' + CLEAN,
        'note,state,arm\n"two\nlines",.5,a\n,2,b\nx;y;z,+2,a\n,5e-1,a\n',
        '{"arm":"a","state":0.5}\n{"state":2,"arm":"b"}\n\n'
        '{"arm":"a","state":"2"}\n{"arm":"a","state":0.5,"more":[]}\n',
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(read, text):
    log = read(text)
    assert runs(log) == {"a": [["0.5", "2", "0.5"]], "b": [["2"]]}
    assert (log.states, log.rewards) == (["0.5", "2"], [0.5, 2])


def test_named_columns_and_states(read):
    text = "Host Name,Health\n1,up\n01,down\n1,7\n1,TRUE\n"
    log = read(text, arm_column="host_name", state_column="health", rewards={"up": 9, "down": -1})
    assert log.arms == ["1", "01"]
    assert (log.states, log.rewards) == (["down", "1", "7", "up"], [-1, 1, 7, 9])
    assert log.chain(0).tolist() == [3, 2, 1]


def test_a_numeric_state_can_be_given_another_reward(read):
    log = read("arm,state\na,500.0\na,200\n", rewards={"200": 1, "500": 0})
    assert (log.states, log.rewards) == (["500", "200"], [0, 1])


@pytest.mark.parametrize(
    ("cells", "rewards"),
    [
        (["1,250", "0,5"], [0.5, 1.25]),
        (["1,250", "0.5"], [0.5, 1250]),
        (["1.250", "2.000,5"], [1250, 2000.5]),
        (["1 250", "−3"], [-3, 1250]),
    ],
)
def test_other_cells_settle_what_a_separator_means(read, cells, rewards):
    assert read("arm;state\n" + "".join(f"a;{cell}\n" for cell in cells)).rewards == rewards


@pytest.mark.parametrize(
    "times",
    [
        ["10", "9", "11"],
        ["1,5", "1,25", "10"],
        ["1700000000000000001", "1700000000000000000", "1700000000000000002"],
        ["2025-01-01T09:00:00Z", "2025-01-01T10:30:00+02:00", "2025-01-01T09:00:00Z"],
        ["2025-01-02", "2024-12-31 23:59", "2025-01-02 0:01"],
        ["01.02.2025 08:00", "31.01.2025 09:00", "01.02.2025 10:00"],
        ["1/13/25 12:05 PM", "1/13/25 12:30 AM", "1/13/25 1:00 PM"],
        ["1 Feb 2025", "Jan 31, 2025", "2025/03/01"],
        ["2025-01-01 09:00 UTC", "2025-01-01 14:00 +05:30", "2025-01-01 9:00:01 UTC"],
        ["10:00:00", "9:59:59,5", "10:00:01"],
        ["2024.03.09_17.45.02", "2024.03.09_09.45.03", "2024.03.10_00.00.00"],
        ["2024-03-09_17-45-02", "2024-03-09_17-44-03", "2024-03-09_17-45-03"],
        ["2024-03-09_17-01", "2024-03-09_16-20", "2024-03-09_17-02"],
        ["2024_03_09_17_45_02", "2024_02_10_17_45_02", "2024_03_09_17_45_03"],
        ["20240309-174502", "20240309-174501", "20240401-000000"],
        ["2024-03-09T17.45.02.5", "2024-03-09T17.45.02.25", "2024-03-09T17.45.03"],
        ["13.03.2024 17.45", "29.02.2024 18.45", "01.04.2024 00.00"],
        ["2024-03-09 17h45m02s", "2024-03-09 17h45m01s", "2024-03-09 18h00m00s"],
        [
            "[09/Mar/2024:17:45:02 +0000]",
            "[09/Mar/2024:18:45:01 +0100]",
            "[01/Apr/2024:00:00:00 +0000]",
        ],
        [
            "Sat Mar  9 17:45:02 CET 2024",
            "Sun Dec 31 17:45:02 CET 2023",
            "Sun Mar 10 01:00:00 CET 2024",
        ],
        [
            "Sat, 09 Mar 2024 17:45:02 GMT",
            "Sat, 09 Mar 2024 19:00:00 GMT+2",
            "10 Mar 2024 1:00 GMT",
        ],
        ["2024年3月9日 17:45", "2024年2月10日 17:45", "2024年3月10日"],
        ["13/03 17:45", "29/02 17:45", "01/04 00:00"],
        ["Mar  9 17:45:02", "Feb 29 17:45:02", "Apr  1 00:00:00"],
        ["9th March 2024 at 5:00 pm", "9th March 2024 at 6:00 am", "1st April 2024"],
        ["2024/03/09 17:45:02:500", "2024/03/09 17:45:02:250", "2024/03/09 17:45:03:000"],
    ],
)
def test_rows_are_ordered_by_time_and_ties_by_line(read, times):
    rows = "".join(f"a;{state};{time}\n" for state, time in zip("213", times, strict=True))
    assert runs(read("arm;state;when\n" + rows, time_column="when")) == {"a": [["1", "2", "3"]]}


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2025", "02/01/2025"], "line 2: '01/02/2025' may have the day or month first"),
        (["2025-01-01 10:00Z", "2025-01-01 11:00"], "line 3: only some times have a time zone"),
        (["2025-01-01 10:00", "11:00"], "line 3: only some times have a date"),
        (["2025-01-01", "2025-02-30"], "line 3: cannot read the time '2025-02-30'"),
        (["01.02.2025_10.00.00", "02.01.2025_10.00.00"], "line 2: .* day or month first"),
        (["24/03/31 10:00", "24/04/01 10:00"], "line 2: .* or the year"),
        (["03/06 10:00", "04/05 10:00"], "line 2: .* day or month first"),
        (["13/01/2025", "01/14/2025"], "line 3: cannot read the time '01/14/2025'"),
        (["Dec 31 23:59:59", "Jan 1 00:00:01"], "line 3: the times have no year"),
        (["2025-10-26 2:30 CEST", "2025-10-26 2:10 CET"], "line 3: the time zone changes"),
        (["Monday", "Tuesday"], "line 2: cannot read the time 'Monday'"),
        (["2025-01-01", ""], "line 3: cannot read the time ''"),
        (["1", "soon"], "line 3: the time 'soon' is not a number"),
    ],
)
def test_unclear_times_are_refused(read, times, message):
    with pytest.raises(BadInput, match=message):
        read("arm,state,when\n" + "".join(f"a,1,{time}\n" for time in times), time_column="when")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n \n", ": the file is empty"),
        ("arm,state\n", ": there are no rows"),
        ("Title\nhost;up\na;1\n", ", line 2: no column is named 'arm' among 'host', 'up'"),
        ("arm,state,State\na,1,1\n", ", line 1: 2 columns are named 'state'"),
        ("Title\n\narm,state\na,1\n\na,x\n", ", line 6: the state 'x' is not a number"),
        ("arm,state\na,NA\n", ": no row has a state"),
        ("arm,state\n,1\n", ", line 2: the arm is empty"),
        ("arm,state\na,0,5\n", ", line 2: 3 cells under a header of 2"),
        ("arm,state\na,1\na,good\n", ", line 3: the state 'good' is not a number; .*--reward"),
        ("arm,state\na,inf\n", ", line 2: the state 'inf' is not a number"),
        ("arm,state\na,1e13\n", ", line 2: the state '1e13' earns more than"),
        ("arm;state\na;1,250\n", ", line 2: the state '1,250' could be 1250 or 1.25"),
        ("arm;state\na;1.250\n", ", line 2: the state '1.250' could be 1.25 or 1250"),
        ('arm,state\na,"1\na,0\n', ", line 2: .*quote left open"),
        ('arm,state,note\na,1,"oops\na,0,\na,1,\n', ", line 2: .*quote left open"),
        ("arm,state\n" + "a" * 201 + ",1\n", ", line 2: the arm .* longer than 200"),
        ('{"arm":"a","state":1}\n[1]\n', ", line 2: JSON Lines"),
        (CLEAN.encode("utf-16"), ": the file is not UTF-8"),
    ],
)
def test_bad_files_get_a_message_with_file_line_and_cause(read, text, message):
    with pytest.raises(BadInput, match=r"log\.csv" + message):
        read(text)


def test_a_missing_file(tmp_path):
    with pytest.raises(BadInput, match=r"nothing\.csv: No such file"):
        read_log(tmp_path / "nothing.csv")


def export(rows, as_json):
    keys = ["arm", "play", "status", "state", "value"]
    records = [dict.fromkeys(EXPORT_HEADER) | dict(zip(keys, row, strict=True)) for row in rows]
    if as_json:
        return "".join(json.dumps(record) + "\n" for record in records)

    def cell(value):
        text = "" if value is None else str(value)
        return "'" + text if isinstance(value, str) and text[0] in "='" else text

    lines = [EXPORT_HEADER, *(map(cell, record.values()) for record in records)]
    return "".join(",".join(line) + "\r\n" for line in lines)


@pytest.mark.parametrize("as_json", [False, True])
def test_only_adjacent_plays_of_an_export_are_joined(read, as_json):
    rows = [
        ("=a", -9, "imported", "'low", 0),
        ("=a", -8, "imported", "1", 5),
        ("=a", -6, "imported", "1", 5),
        ("=a", 1, "reported", "1", 5),
        ("b", 1, "pending", None, None),
        ("=a", 2, "defaulted", "'low", 0),
        ("=a", 3, "skipped", None, None),
        ("=a", 4, "reported", "01", 2),
    ]
    log = read(export(rows, as_json))
    assert runs(log) == {"=a": [["'low", "1"], ["1"], ["1", "'low"], ["01"]]}
    assert log.rewards == [0, 2, 5]


def test_an_export_without_states_uses_its_values(read):
    log = read(export([("a", 1, "reported", None, 1.0), ("a", 2, "reported", None, 0.0)], False))
    assert runs(log) == {"a": [["1", "0"]]}


def test_an_apostrophe_in_a_users_own_log_stays(read):
    assert read("arm,state\n'=a,1\n").arms == ["'=a"]
