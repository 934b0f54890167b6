"""What an experiment's options cost over HTTP, beside plain decisions."""

import random
from collections.abc import Callable, Iterator
from functools import partial

import orjson

from benchmarks.over_http.load import Load, Row, create, wrk
from benchmarks.over_http.rates import BATCH, beside, interleaved
from tests.support.experiments import BERNOULLI, Json, Trial
from tests.support.servers import Server

ARMS = [str(arm) for arm in range(10)]

_THOMPSON: Json = {"model": BERNOULLI, "policy": {"name": "thompson"}}
_BY_SUBJECT = _THOMPSON | {"unit": "subject", "reward_window": {"seconds": 3600, "value": 0}}
_OPTIONS: dict[str, Json] = {
    "`thompson`": _THOMPSON,
    "`amount`": {"model": {"family": "amount"}},
    "`slots`": _THOMPSON | {"slots": "learn"},
    "`min_share` and `max_share`": _THOMPSON | {"min_share": 0.05, "max_share": 0.8},
    "`unit: subject`, each one new": _BY_SUBJECT,
}


def options(server: Server, seconds: int, repeats: int) -> Iterator[Row]:
    runs = {"plain": partial(wrk, server, create(server, "plain"), seconds)}
    for name, fields in _OPTIONS.items():
        body = '{"subject": "@"}' if "unit" in fields else "{}"
        runs[name] = partial(wrk, server, f"{_warm(server, fields)}/decisions", seconds, body=body)
    loads = interleaved(repeats, dict(runs))
    plain = loads.pop("plain").rate
    yield "Plain decisions/s", f"{plain:,.0f}"
    for name, load in loads.items():
        yield f"With {name} (÷ plain)", beside(load.rate, plain)


def metrics(server: Server, seconds: int, repeats: int) -> Iterator[Row]:
    """Every decision has both segment features, and every reward all five metrics."""
    values = dict.fromkeys(("a", "b", "c", "d", "e"), 0.5)
    fields: Json = {"metrics": {name: {} for name in values}, "segments": ["country", "device"]}
    body = '{"context": {"country": "NO", "device": "phone"}}'
    loop = partial(wrk, server, seconds=seconds, body=body, loop=True)
    measured = create(server, "measured", plays=1, **fields)
    sent = f',"metrics":{orjson.dumps(values).decode()}'
    loads = interleaved(
        repeats,
        {
            "plain": partial(loop, create(server, "unmeasured", plays=1)),
            "measured": partial(loop, measured, with_each_reward=sent),
        },
    )
    yield (
        "Decisions and rewards with 5 metrics and 2 segment features, requests/s (÷ plain)",
        beside(loads["measured"].rate, loads["plain"].rate),
    )
    report = (measured % 1).replace("decisions", "report")
    times = [server.http.get(report).raise_for_status().elapsed for _ in range(9)]
    rounds = server.http.get(report).json()["round"]
    yield (
        f"Their report after {rounds:,} rounds, ms",
        f"{1000 * sorted(times)[4].total_seconds():.0f}",
    )


def batches(server: Server, seconds: int, repeats: int) -> Iterator[Row]:
    load = partial(wrk, server, seconds=seconds, body=BATCH, connections=2)
    runs: dict[str, Callable[[], Load]] = {}
    for name in ("round_robin_klucb", "thompson", "fixed", "top_two"):
        path = create(server, f"batch-{name}", plays=1, policy={"name": name})
        runs[name] = partial(load, f"{path}/batch")
    for name, found in interleaved(repeats, runs).items():
        yield f"Batches of 1,000 under `{name}`, decisions/s", f"{1000 * found.rate:,.0f}"


def _warm(server: Server, fields: Json) -> str:
    """The path of an experiment like the plain one, past warm-up."""
    trial, draw = Trial(server.http, arms=ARMS, plays=3, **fields), random.Random(0)
    size = (lambda: 1) if fields["model"] == BERNOULLI else (lambda: draw.lognormvariate(3, 1))
    rates = {arm: 0.8 - 0.05 * int(arm) for arm in ARMS}
    trial.remember(**{a: [size() * (draw.random() < rates[a]) for _ in range(20)] for a in ARMS})
    if "reward_window" not in fields:
        trial.play(200, lambda arm: size() * (draw.random() < rates[arm]), at_once=20)
    return trial.path
