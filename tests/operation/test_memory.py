"""No request within the size limit takes the process past 350 MB."""

import json
import re
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.experiments import BERNOULLI, Trial, answer
from tests.support.servers import PLAIN_COMMAND, Server

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and uses prlimit"),
]

BOUND = 350_000_000
ROOM = (4 << 20) - 300
JSON = {"Content-Type": "application/json"}
WINDOW = {"reward_window": {"seconds": 3600, "value": 0}}
LONG_NAMES = [f"{number:x<200}" for number in range(10_000)]


def memory(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", status)[1])


@pytest.fixture
def capped(tmp_path):
    """The kernel refuses it more memory, and its peak is checked at the end."""
    url = f"sqlite:///{tmp_path}/bandit.db"
    with Server(url, command=(*PLAIN_COMMAND, "serve")) as server:
        # The limit counts pages that are reserved and never touched: those so far, and the stack
        # and linear-algebra buffer of each thread to come.
        reserved = memory(server, "VmData") - memory(server, "VmRSS") + (400 << 20)
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (BOUND + reserved,) * 2)
        yield server
        print(f"peak: {memory(server, 'VmHWM') / 1e6:.0f} MB")
        assert memory(server, "VmHWM") < BOUND


def filled(item):
    return "[" + ",".join([item] * (ROOM // (len(item) + 1))) + "]"


def fields(count):
    return "{" + ",".join(f'"{number:x}":0' for number in range(count)) + "}"


def test_bodies_that_are_costly_to_refuse(capped):
    key = Trial(capped.http).key
    faults = filled('""')[: ROOM // 500].rpartition(",")[0] + "]"
    shapes = [
        filled(fields(5)),
        filled(fields(9_000)),
        fields(420_000),
        filled("[" * 50 + "]" * 50),
    ]
    shapes += [filled('{"":{"":"' + "x" * 26 + '"}}'), filled(f'{{"exclude":{faults}}}')]
    document = answer(capped.http.get("/openapi.json"))
    tried = set()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            for name in re.findall(r'schemas/(\w+)"', json.dumps(operation.get("requestBody"))):
                properties = document["components"]["schemas"][name]["properties"]
                nested = [
                    f for f, s in properties.items() if re.search('"array"|"object"', json.dumps(s))
                ]
                for field in nested[:3] or ["unknown"]:
                    for shape in shapes:
                        content = f'{{"{field}":{shape}}}'
                        response = capped.http.request(
                            method, path.format(key=key), content=content, headers=JSON
                        )
                        assert response.status_code in (400, 422), (path, field, shape[:50])
                    tried.add(field)
    assert tried >= {"arms", "rewards", "observations", "context", "events", "assignments"}


def test_the_largest_imports_at_once(capped):
    experiment = Trial(capped.http)
    observations = [{"arm": "a", "state": "good"}] * 100_000
    with ThreadPoolExecutor(4) as pool:
        sent = pool.map(
            lambda _: experiment.post("history", {"observations": observations}, key="k"), range(4)
        )
        assert [answer(response) for response in sent] == [{"imported": 100_000}] * 4


def test_the_largest_contexts_are_logged_listed_and_exported(capped):
    experiment = Trial(capped.http, model=BERNOULLI)
    requests = [{"context": {"embedding": [0] * 2048}}] * 1000
    body = json.dumps({"requests": requests}, separators=(",", ":"))
    answer(capped.http.post(f"{experiment.path}/decisions/batch", content=body, headers=JSON), 201)
    for _ in range(25):
        experiment.batch(40, context={"text": "x" * 99_000})
    read_the_log(experiment, rounds=2000)


def test_the_longest_names_are_served_listed_and_exported(capped):
    experiment = Trial(capped.http, arms=LONG_NAMES, plays=100, model=BERNOULLI, **WINDOW)
    experiment.batch(1000)
    read_the_log(experiment, rounds=1000)
    experiment.report()


def test_the_longest_exclusions_are_logged_listed_and_exported(capped):
    excluding = Trial(capped.http, arms=LONG_NAMES, model=BERNOULLI)
    excluding.batch(150, exclude=LONG_NAMES[2:])
    read_the_log(excluding, rounds=150)


def test_the_most_events(capped):
    experiment = Trial(capped.http, model=BERNOULLI, unit="subject", **WINDOW)
    events = [{"id": f"{n:x<180}", "subject": f"{n:y<180}"} for n in range(10_000)]
    assert answer(experiment.post("events", {"events": events}))["accepted"] == 10_000
    wide = Trial(
        capped.http, arms=list(range(99)), plays=99, model=BERNOULLI, unit="subject", **WINDOW
    )
    assert "at most 1010 subjects" in answer(wide.post("events", {"events": events}), 422)["detail"]


def test_the_largest_answer_is_kept_for_a_repeat(capped):
    arms = [f"{number:😀<200}" for number in range(100)]
    experiment = Trial(capped.http, arms=arms, plays=100, model=BERNOULLI)
    first, repeat = (experiment.post("decisions/batch", {"count": 1000}, key="k") for _ in "12")
    assert len(first.content) > 75_000_000
    assert hash(first.content) == hash(repeat.content)


def test_a_batch_whose_requests_each_add_to_a_long_exclusion(capped):
    arms = list(range(10_000))
    experiment = Trial(capped.http, arms=arms, model=BERNOULLI)
    body = {"exclude": arms[1010:], "requests": [{"exclude": [arm]} for arm in arms[:1000]]}
    answer(experiment.post("decisions/batch", body), 201)


def read_the_log(experiment, rounds):
    listed, cursor = [], "0"
    while cursor is not None:
        page = experiment.get("decisions", limit=1000, cursor=cursor)
        listed += [decision["round"] for decision in page["items"]]
        cursor = page["next_cursor"]
    assert listed == list(range(1, rounds + 1))
    for format_ in ("csv", "jsonl", "parquet"):
        with experiment.http.stream(
            "GET", f"{experiment.path}/export?format={format_}"
        ) as response:
            assert sum(map(len, response.raise_for_status().iter_raw())) > rounds
