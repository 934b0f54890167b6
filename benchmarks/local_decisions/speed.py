"""What one local decision costs at ten arms: in Python, beside GrowthBook's SDK, and in Node.js."""

import gc
import statistics
import subprocess
import time
from collections import deque
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from markov_bandit_client import Client, Experiment, Local

from tests.support.experiments import BERNOULLI, Trial
from tests.support.servers import PLAIN_COMMAND, Server

ARMS = [f"arm-{number}" for number in range(10)]
DECISIONS, REPEATS = 10_000, 7

CONTEXT = {"country": "NO", "bot": False}
LAUNCH: dict[str, Any] = {
    "traffic": 0.9,
    "audience": {"country": ["NO", "SE"], "bot": [False, None]},
    "overrides": {f"qa-{number}": ARMS[1] for number in range(10)},
    "payloads": {arm: {"title": arm} for arm in ARMS},
}
BY_SUBJECT = {"unit": "subject", "reward_window": {"seconds": 86_400, "value": 0}}

Decide = Callable[[str], object]


def speed() -> None:
    """Microseconds of processor time for a call, and for the call with its upload."""
    with Server("sqlite:///bandit.db", command=(*PLAIN_COMMAND, "serve")) as server:

        def create(**fields: Any) -> str:
            policy = {"name": "thompson"}
            return str(Trial(server.http, arms=ARMS, model=BERNOULLI, policy=policy, **fields).key)

        print("| Client | Decision | The call, µs | With its upload, µs |\n|---|---|--:|--:|")
        with Client(server.url, timeout=60, deadline=120) as client:
            _time_python(client, create)
        script = Path(__file__).with_name("speed.mjs")
        subprocess.run(["node", script, server.url, create(), str(DECISIONS)], check=True)


def _time_python(client: Client, create: Callable[..., str]) -> None:
    # A full batch is sent at once, so only rare polls and uploads keep the two costs apart.
    local = Local(poll=3600, upload=3600)
    plain, launched, counted = experiments = [
        client.experiment(create(**fields), local=local)
        for fields in ({}, LAUNCH, LAUNCH | BY_SUBJECT)
    ]
    peer, ours = "GrowthBook | With the launch options", "Python | With the launch options"
    cases: dict[str, Decide] = {
        "Python | No subject": lambda _: plain.decide(),
        "Python | With a subject": lambda name: plain.decide(subject=name),
        ours: lambda name: launched.decide(subject=name, context=CONTEXT).payload,
        f"{ours} and `unit: subject`": lambda name: (
            counted.decide(subject=name, context=CONTEXT).payload
        ),
        peer: _growthbook(),
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in cases}
    for repeat in range(REPEATS):  # In turn, so that a busy moment slows all of them alike.
        visitors = [f"visitor-{repeat}-{number}" for number in range(DECISIONS)]
        for name, decide in cases.items():
            times[name].append(_time(decide, visitors, experiments))
    calls = {name: statistics.median(call for call, _ in each) for name, each in times.items()}
    for name, each in times.items():
        total = "" if name == peer else f"{statistics.median(total for _, total in each):.1f}"
        print(f"| {name} | {calls[name]:.1f} | {total} |")
    print(
        f"| Python ÷ GrowthBook | With the launch options | {calls[ours] / calls[peer]:.2f} | |",
        flush=True,
    )


def _time(
    decide: Decide, visitors: list[str], experiments: list[Experiment]
) -> tuple[float, float]:
    # Otherwise one case pays, by chance, for a pass over the objects that the others keep.
    gc.collect()
    gc.freeze()
    start, whole = time.thread_time(), time.process_time()
    for visitor in visitors:
        decide(visitor)
    call = time.thread_time() - start
    for experiment in experiments:
        experiment.flush()
    return 1e6 * call / len(visitors), 1e6 * (time.process_time() - whole) / len(visitors)


def _growthbook() -> Decide:
    """The same launch as a feature's rules, on one SDK object that is kept between visitors.

    Its callback only notes the exposure, as our call only queues it.
    """
    exposures: deque[object] = deque(maxlen=1)
    rules = [
        {"condition": {"id": {"$in": list(LAUNCH["overrides"])}}, "force": {"title": ARMS[1]}},
        {
            "condition": {"country": {"$in": ["NO", "SE"]}, "bot": {"$ne": True}},
            "coverage": LAUNCH["traffic"],
            "variations": list(LAUNCH["payloads"].values()),
            "hashVersion": 2,
        },
    ]
    sdk = import_module("growthbook").GrowthBook(
        features={"speed": {"defaultValue": {"title": ARMS[0]}, "rules": rules}},
        on_experiment_viewed=lambda experiment, result, user_context: exposures.append(result),
    )

    def decide(visitor: str) -> object:
        sdk.set_attributes({"id": visitor, **CONTEXT})
        return sdk.eval_feature("speed").value

    for number in range(10):
        decide(f"warm-up-{number}")
    assert exposures, "GrowthBook enrolled nobody, so it would be timed doing less"
    return decide
