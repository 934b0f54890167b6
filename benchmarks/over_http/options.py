"""What an experiment's options cost over HTTP, beside plain decisions."""

import random
from collections.abc import Iterator
from functools import partial

import orjson

from benchmarks.over_http.load import Row, create, wrk
from benchmarks.over_http.rates import beside, interleaved
from tests.support.experiments import BERNOULLI, Json, Trial, answer
from tests.support.servers import Server

ARMS = [str(arm) for arm in range(10)]
EVENTS_AT_ONCE = 1000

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


def events(server: Server, seconds: int, repeats: int) -> Iterator[Row]:
    """Each event has a new id, and is for a subject whose window is open."""
    trial = Trial(server.http, arms=ARMS, **_BY_SUBJECT | {"model": {"family": "amount"}})
    subjects = [f"visitor-{number}" for number in range(EVENTS_AT_ONCE)]
    answer(trial.post("decisions/batch", {"requests": [{"subject": s} for s in subjects]}), 201)
    orders = [{"id": f"@-{subject}", "subject": subject, "value": 49.9} for subject in subjects]
    body = orjson.dumps({"events": orders}).decode()
    run = partial(wrk, server, f"{trial.path}/events", seconds, body=body, connections=4)
    rate = EVENTS_AT_ONCE * interleaved(repeats, {"events": run})["events"].rate
    yield "Events/s, in batches of 1,000", f"{rate:,.0f}"


def _warm(server: Server, fields: Json) -> str:
    """The path of an experiment like the plain one, past warm-up."""
    trial, draw = Trial(server.http, arms=ARMS, plays=3, **fields), random.Random(0)
    size = (lambda: 1) if fields["model"] == BERNOULLI else (lambda: draw.lognormvariate(3, 1))
    rates = {arm: 0.8 - 0.05 * int(arm) for arm in ARMS}
    trial.remember(**{a: [size() * (draw.random() < rates[a]) for _ in range(20)] for a in ARMS})
    if "reward_window" not in fields:
        trial.play(200, lambda arm: size() * (draw.random() < rates[arm]), at_once=20)
    return trial.path
