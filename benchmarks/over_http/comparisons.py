"""Rates of one server beside those of another set-up: another checkout, a proxy, or Citus."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.over_http.load import Row, create, wrk
from benchmarks.over_http.rates import BATCH, beside, interleaved
from tests.support.proxies import nginx
from tests.support.servers import Server


def side_by_side(
    ours: Server, theirs: Server, name: str, seconds: int, repeats: int
) -> Iterator[Row]:
    """Each has a database of its own. `name` says what `theirs` is."""
    for server in (ours, theirs):
        one, many = create(server, "one"), create(server, "many", experiments=100)
        looping = create(server, "loop")
        drawn = create(server, "drawn", plays=1, policy={"name": "thompson"})
        for _ in range(2):  # Fills the cache.
            wrk(server, many, 1, experiments=100)
    load = partial(wrk, seconds=seconds)
    for label, scale, run in (
        ("Decisions/s", 1, partial(load, path=one)),
        ("Decisions and rewards, requests/s", 1, partial(load, path=looping, loop=True)),
        ("100 experiments, decisions/s", 1, partial(load, path=many, experiments=100)),
        ("One connection, decisions/s", 1, partial(load, path=one, connections=1)),
        (
            "Batches of 1,000 under `thompson`, decisions/s",
            1000,
            partial(load, path=f"{drawn}/batch", body=BATCH, connections=2),
        ),
        (
            "100 experiments, batches of 1,000, decisions/s",
            1000,
            partial(load, path=f"{many}/batch", experiments=100, body=BATCH, connections=8),
        ),
    ):
        loads = interleaved(repeats, {"ours": partial(run, ours), "theirs": partial(run, theirs)})
        rates = [scale * each.rate for each in loads.values()]
        yield (
            f"{label}: {name}, and this (÷ {name})",
            f"{rates[1]:,.0f}, {beside(rates[0], rates[1])}",
        )


def taking_turns(one: Server, other: Server) -> Iterator[Row]:
    """Each decision must first read what the other replica wrote, which should not grow with K."""
    paths = {arms: create(one, f"turns-{arms}", arms) % 1 for arms in (10, 1000, 5000)}
    times: dict[int, list[float]] = {arms: [] for arms in paths}
    for server in (one, other) * 100:
        for arms, path in paths.items():
            answered = server.http.post(path).raise_for_status()
            times[arms].append(1000 * answered.elapsed.total_seconds())
    for arms, taken in times.items():
        name = f"Replicas taking turns, K = {arms:,}, median ms (÷ K = 10)"
        yield name, beside(median(taken), median(times[10]), 2)


def behind_the_proxy(one: Server, other: Server, seconds: int, repeats: int) -> Iterator[Row]:
    load = partial(wrk, path=create(one, "many", experiments=100), seconds=seconds, experiments=100)
    with nginx([one.port]) as before_one, nginx([one.port, other.port]) as before_both:
        targets = {"direct": one.url, "one": before_one, "two": before_both}
        for url in targets.values():  # Fills both caches.
            load(url, seconds=2)
        loads = interleaved(repeats, {name: partial(load, url) for name, url in targets.items()})
    for name, label in (("one", "behind the proxy"), ("direct", "with no proxy")):
        yield (
            f"Two replicas behind the proxy, 100 experiments (÷ one replica {label})",
            beside(loads["two"].rate, loads[name].rate),
        )
