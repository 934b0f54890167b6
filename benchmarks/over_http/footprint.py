"""Memory (from Linux's /proc), storage, and how much large jobs delay small requests."""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from benchmarks.over_http.load import Row, create
from service.store.connecting import open_database
from tests.support.experiments import Trial, reward
from tests.support.servers import Server


def megabytes(server: Server, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) * 1024 / 1e6


def memory(server: Server) -> Iterator[Row]:
    path, sizes = create(server, "memory") % 1, []
    for _ in range(10):
        for _ in range(100):
            server.http.post(f"{path}/batch", json={"count": 1000}).raise_for_status()
        sizes.append(megabytes(server))
    yield "Memory after 100,000 and a million decisions, MB", f"{sizes[0]:.0f}, {sizes[-1]:.0f}"


def storage(server: Server) -> Iterator[Row]:
    trial = Trial(server.http, arms=list(range(10)), plays=3)
    sizes = [_stored_bytes(server)]
    decisions = [decision for _ in range(30) for decision in trial.batch(1000)]
    sizes.append(_stored_bytes(server))
    for start in range(0, len(decisions), 1000):
        part = decisions[start : start + 1000]
        trial.tell(*(reward(each, "good", arm) for each in part for arm in each["arms"]))
    sizes.append(_stored_bytes(server))
    issued, rewarded = ((size - sizes[0]) / (3 * len(decisions)) for size in sizes[1:])
    yield "Bytes a play: issued, and with its reward", f"{issued:.0f}, {rewarded:.0f}"


def large_jobs(server: Server) -> Iterator[Row]:
    generator = np.random.default_rng(0)
    states = [{"name": str(state), "reward": state} for state in range(64)]
    rows = generator.dirichlet(np.ones(64), 64).tolist()
    model = {"family": "markov", "states": states, "transitions": rows}
    yield beside_traffic(server, "Create with 64 states", lambda: Trial(server.http, model=model))

    wide = Trial(server.http, arms=list(range(10_000)), plays=3)
    for _ in range(3):
        drawn = generator.choice(["good", "bad"], (10_000, 7)).tolist()
        wide.remember(**{str(arm): states for arm, states in enumerate(drawn)})
    report = f"{wide.path}/report"
    yield beside_traffic(
        server, "Report of 10,000 arms", lambda: server.http.get(report).raise_for_status()
    )

    seconds = 20
    window = {"seconds": seconds, "state": "bad"}
    backlog = Trial(server.http, arms=list(range(10)), plays=10, reward_window=window)
    for _ in range(100):
        backlog.post("decisions/batch", {"count": 1000}).raise_for_status()
    server.kill()
    time.sleep(seconds)
    server.start()

    def drained() -> None:
        while backlog.total("pending"):
            time.sleep(0.2)

    yield beside_traffic(server, "Close a million overdue plays", drained)


def beside_traffic(server: Server, name: str, job: Callable[[], object]) -> Row:
    with httpx.Client(base_url=server.url, trust_env=False) as http, ThreadPoolExecutor(1) as pool:
        small, waits = Trial(http), []
        started = time.perf_counter()
        running = pool.submit(job)
        while not running.done():
            waits.append(small.post("decisions").raise_for_status().elapsed.total_seconds())
            time.sleep(0.02)
        running.result()
    took = time.perf_counter() - started
    return f"{name}, s (slowest decision meanwhile)", f"{took:.2f} ({max(waits):.2f})"


def _stored_bytes(server: Server) -> int:
    query = "SELECT pg_database_size(current_database())"
    if server.database_url.startswith("sqlite"):
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    with open_database(server.database_url) as database, database.reading() as bulk:
        return int(bulk.connection.exec_driver_sql(query).scalar_one())
