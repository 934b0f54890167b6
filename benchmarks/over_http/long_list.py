"""The list of experiments, when there are thousands."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.over_http.load import Row
from tests.support.experiments import BERNOULLI, Trial, answer
from tests.support.servers import Server

EXPERIMENTS = 5_000

_QUERIES: dict[str, dict[str, str]] = {
    "the newest": {"order": "desc"},
    "the last page by key": {"sort": "key", "cursor": str(EXPERIMENTS - 50)},
    "a search": {"search": "shop-49", "sort": "last_traffic", "status": "running"},
}


def long_list(server: Server) -> Iterator[Row]:
    with ThreadPoolExecutor(4) as pool:
        keys = (f"shop-{number}" for number in range(EXPERIMENTS))
        list(pool.map(lambda key: Trial(server.http, key=key, model=BERNOULLI), keys))
    for name, query in _QUERIES.items():
        seconds = []
        for _ in range(9):
            started = time.perf_counter()
            answer(server.http.get("/v1/experiments", params=query | {"limit": "50"}))
            seconds.append(time.perf_counter() - started)
        median = 1000 * statistics.median(seconds)
        yield f"50 of {EXPERIMENTS:,} experiments, {name}: ms", f"{median:.0f}"
