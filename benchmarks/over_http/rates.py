"""Rates and latencies, each beside the figure that it is judged against."""

import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial

import psycopg
from sqlalchemy import make_url

from benchmarks.over_http.load import CONNECTIONS, Load, Row, create, wrk
from tests.support.servers import Server

BATCH = '{"count": 1000}'
LONG_LOG_PLAYS = 10_000_000


def interleaved(repeats: int, runs: dict[str, Callable[[], Load]]) -> dict[str, Load]:
    """Each run's median by rate. Taking turns spreads the machine's drift over all of them."""
    results = [{name: run() for name, run in runs.items()} for _ in range(repeats)]
    return {
        name: sorted((each[name] for each in results), key=lambda load: load.rate)[repeats // 2]
        for name in runs
    }


def rates(server: Server, empty: Server, seconds: int, repeats: int) -> Iterator[Row]:
    service = partial(wrk, server, seconds=seconds)
    base, many = create(server, "base"), create(server, "many", experiments=1000)
    loads = interleaved(
        repeats,
        {
            "limit": partial(wrk, empty, "/empty", seconds),
            "base": partial(service, base),
            "loop": partial(service, create(server, "loop"), loop=True),
            "arms": partial(service, create(server, "arms", arms=1000)),
            "many": partial(service, many, experiments=1000),
            "batch": partial(service, f"{base}/batch", body=BATCH),
        },
    )
    limit, decisions = loads["limit"].rate, loads["base"]
    yield "Empty route, requests/s (the limit)", f"{limit:,.0f}"
    yield "Decisions/s (÷ limit)", beside(decisions.rate, limit)
    yield (
        "Median and p99 latency, ms (p99 ÷ median)",
        f"{decisions.median_ms:.1f}, {beside(decisions.p99_ms, decisions.median_ms, 1)}",
    )
    yield (
        "Decisions and rewards, requests/s (÷ decisions)",
        beside(loads["loop"].rate, decisions.rate),
    )
    yield "Batches of 1,000, decisions/s (÷ limit)", beside(1000 * loads["batch"].rate, limit)
    yield "K = 1,000 (÷ decisions)", beside(loads["arms"].rate, decisions.rate)
    yield "1,000 live experiments (÷ decisions)", beside(loads["many"].rate, decisions.rate)


def one_connection(server: Server, empty: Server, seconds: int, repeats: int) -> Iterator[Row]:
    loads = interleaved(
        repeats,
        {
            "empty": partial(wrk, empty, "/empty", seconds, connections=1),
            "bare": partial(_bare_transactions, server.database_url),
            "service": partial(wrk, server, create(server, "lone"), seconds, connections=1),
        },
    )
    bare, route = loads["bare"].median_ms, loads["empty"].median_ms
    yield "One connection: bare transaction + empty route, ms", f"{bare:.2f} + {route:.2f}"
    yield (
        "One connection: median, ms (÷ that sum)",
        beside(loads["service"].median_ms, bare + route, 2),
    )


def long_log(server: Server, fresh: Server, seconds: int, repeats: int) -> Iterator[Row]:
    """`fresh` has a database of its own, which stays small."""
    path = create(server, "long")
    for _ in range(LONG_LOG_PLAYS // 3000 + 1):
        server.http.post(f"{path % 1}/batch", json={"count": 1000}).raise_for_status()
    runs = {"long": (server, path), "short": (fresh, create(fresh, "short"))}
    loads = interleaved(repeats, {name: partial(wrk, *on, seconds) for name, on in runs.items()})
    yield (
        "A log of 10 million plays (÷ a new log)",
        beside(loads["long"].rate, loads["short"].rate),
    )


def replicas(one: Server, other: Server, seconds: int, repeats: int) -> Iterator[Row]:
    hot, many = create(one, "hot"), create(one, "many", experiments=100)
    halves = [create(one, name, experiments=50) for name in ("left", "right")]

    def together(paths: list[str], experiments: int) -> Load:
        load = partial(wrk, seconds=seconds, experiments=experiments, connections=CONNECTIONS // 2)
        with ThreadPoolExecutor(2) as pool:
            first, second = pool.map(load, [one, other], paths)
        return replace(first, rate=first.rate + second.rate)

    one_on_hot = partial(wrk, one, hot, seconds)
    one_on_many = partial(wrk, one, many, seconds, experiments=100)
    for label, alone, both in (
        ("one hot experiment", one_on_hot, partial(together, [hot, hot], 1)),
        ("100 experiments on both", one_on_many, partial(together, [many, many], 100)),
        ("50 experiments on each", one_on_many, partial(together, halves, 50)),
    ):
        loads = interleaved(repeats, {"one": alone, "two": both})
        yield (
            f"Two replicas, {label} (÷ one replica)",
            beside(loads["two"].rate, loads["one"].rate),
        )


def beside(figure: float, reference: float, digits: int = 0) -> str:
    return f"{figure:,.{digits}f} ({figure / reference:.2f})"


def _bare_transactions(database_url: str, count: int = 1000) -> Load:
    """A synced one-row insert through the driver alone."""
    times = []
    with closing(_connect(database_url)) as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS bare (number integer)")
        for _ in range(count):
            started = time.perf_counter()
            connection.execute("INSERT INTO bare VALUES (1)")
            connection.commit()
            times.append(1000 * (time.perf_counter() - started))
    return Load(1000 * count / sum(times), statistics.median(times), sorted(times)[-count // 100])


def _connect(database_url: str) -> sqlite3.Connection | psycopg.Connection:
    if not database_url.startswith("sqlite"):
        return psycopg.connect(database_url)
    connection = sqlite3.connect(f"{make_url(database_url).database}.bare")
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    return connection
