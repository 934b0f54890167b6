"""The heaviest requests within the limits, and how long another experiment waits meanwhile."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.over_http.footprint import beside_traffic
from benchmarks.over_http.load import Row
from tests.support.experiments import STATES, Trial, reward
from tests.support.servers import Server

ARMS = 10_000


def heavy_requests(server: Server) -> Iterator[Row]:
    drawn = np.random.default_rng(0).choice(["good", "bad"], (ARMS, 10)).tolist()
    history = {str(arm): states for arm, states in enumerate(drawn)}
    wide = Trial(server.http, arms=list(range(ARMS)), plays=3)
    yield beside_traffic(server, "Import 100,000 observations", partial(wide.remember, **history))
    for policy in ("klucb", "thompson", "restless"):
        wide.change(policy={"name": policy})
        name = f"A batch of 1,000, `{policy}`, 10,000 arms"
        yield beside_traffic(server, name, partial(wide.batch, 1000))
    slates = Trial(server.http, arms=list(range(ARMS)), plays=100)
    decisions = slates.batch(100)
    rewards = [reward(each, "good", arm) for each in decisions[::-1] for arm in each["arms"]]
    yield beside_traffic(server, "10,000 rewards", partial(slates.tell, *rewards))
    yield beside_traffic(server, "A batch of 100,000 plays", partial(slates.batch, 1000))


def cache_misses(server: Server) -> Iterator[Row]:
    """A restart empties the cache. The first experiment then pays for the imports."""

    def sticky(stay: float, policy: str) -> Trial:
        transitions = [[stay, 1 - stay], [1 - stay, stay]]
        model = {"family": "markov", "states": STATES, "transitions": transitions}
        trial = Trial(server.http, arms=list(range(10)), model=model, policy={"name": policy})
        trial.remember(**{str(arm): ["good"] * arm + ["bad"] * (10 - arm) for arm in range(10)})
        return trial

    first = sticky(0.9, "thompson")
    cases = {
        "a `transitions` matrix already in use": sticky(0.9, "round_robin_klucb"),
        "a matrix of its own": sticky(0.8, "round_robin_klucb"),
        "a matrix of its own, `thompson`": sticky(0.7, "thompson"),
    }
    server.stop()
    server.start()
    first.decide()
    for name, trial in cases.items():
        started = time.perf_counter()
        trial.decide()
        yield f"A cache miss, {name}, ms", f"{1000 * (time.perf_counter() - started):.0f}"
