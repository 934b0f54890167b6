"""A damaged log is read or refused with `BadInput`. It never crashes, and gives no NaN."""

import random
from contextlib import suppress

import numpy as np
import orjson
import pytest

from service.lab.errors import BadInput
from service.lab.evaluation.logged_plays import read_logged_plays
from service.lab.logs.plays import Layout
from service.lab.logs.prompts import read_labelled, read_prompts
from service.lab.logs.reading import read_log

SAMPLES = [
    'when,arm,state,x\n1,a,1,$4.50\n2,b,0,"1,2"\n3,a,0.5,[1]\n4,b,1,\n',
    "when;arm;state;x\n31.03.2025 9:00;a;1,5;4 ms\n01.04.2025 10:00;b;0;5 ms\nTotal;;1,5;\n",
    '{"when":"2025-01-01T09:00Z","arm":"a","state":1,"x":{"y":["z"]}}\n'
    '{"when":"2025-01-02T09:00Z","arm":"b","state":0,"x":{"y":2}}\n',
    "when,a:state,a:cost,b:state,b:cost\n1,1,5%,0,2%\n2,0,1%,1,\n",
    "when,a,b\n1,1,0\n2,0,1\n3,1,1\n",
    "decision_id,arm,play,status,state,value,context,x,when\n"
    'd,a,1,reported,,1,"{""k"":1}",1,1\ne,b,1,pending,,,,2,2\nf,b,2,imported,,0,,3,3\n',
]
PIECES = [
    *",;\t|\n\r\"'{}[]():.-+%$e0 \0\ufeff\u00a0−٣²",
    *("", "NA", "inf", "1e999", "9" * 400, "1e-320", "true", "Total", "null", "arm", "1,250"),
    *("25:61", "2025-02-30", "0001-01-01", "+99:99", "UTC", "[" * 300 + "]" * 300, "\udcff"),
]


def states(path, **layout):
    assert np.isfinite(read_log(path, Layout(**layout)).means()).all()


def evaluated(path):
    layout = Layout(context_columns=["x"])
    assert np.isfinite(
        read_logged_plays(path, layout, "propensity", None, "even").plays.scores
    ).all()


READERS = {
    "long": lambda path: states(path, time_column="when"),
    "levels": lambda path: states(path, levels=2, minimize=True),
    "wide": lambda path: states(path, wide=True, time_column="when"),
    "evaluated": evaluated,
    "prompts": lambda path: orjson.dumps(read_prompts(path).contexts),
    "labelled": lambda path: read_labelled(path, "arm"),
}


def damaged(rng):
    text = rng.choice(SAMPLES)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 1, 1, 4]) :]
    return text.encode(errors="surrogateescape")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reader", READERS)
def test_a_damaged_log_is_read_or_refused(tmp_path, reader):
    rng, path, read = random.Random(reader), tmp_path / "log", 0
    for _ in range(700):
        path.write_bytes(damaged(rng))
        with suppress(BadInput):
            READERS[reader](path)
            read += 1
    assert read > 10
