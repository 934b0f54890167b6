"""Plays a routing scenario's requests against a router, on a simulated clock."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Protocol

import numpy as np

from service.core.families.base import Floats
from service.lab.routing.scenario import Outages, RoutingScenario

Outage = tuple[float, float, bool]
"""Its start, its end, and whether requests hang."""


class Router(Protocol):
    """Requests are numbered from 0, and times are seconds."""

    def route(self, request: int, now: float) -> int:
        """The upstream to send it to."""

    def finish(self, request: int, upstream: int, cost: float, now: float) -> None:
        """It was answered, or it failed and cost the timeout."""


@dataclass(frozen=True)
class Requests:
    """One run, by request: where it went, how long its caller waited, and what it cost."""

    upstreams: np.ndarray
    seconds: Floats
    costs: Floats


def generator(seed: int, run: int, *purpose: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(run, *purpose)))


def play(scenario: RoutingScenario, router: Router, seed: int, run: int) -> Requests:
    """Every router meets the same arrivals, sizes and outages for one `seed` and `run`."""
    upstreams, timeout = scenario.upstreams, scenario.timeout_seconds
    outages = [
        _outages(scenario.outages, generator(seed, run, 1, n)) for n in range(len(upstreams))
    ]
    next_outages = [next(each) for each in outages]
    in_flight = [0] * len(upstreams)
    endings: list[tuple[float, int, int, float]] = []
    rows = []
    for request, (now, size) in enumerate(_traffic(scenario, generator(seed, run, 0))):
        while endings and endings[0][0] <= now:
            at, earlier, position, cost = heappop(endings)
            in_flight[position] -= 1
            router.finish(earlier, position, cost, at)
        position = router.route(request, now)
        while next_outages[position][1] <= now:
            next_outages[position] = next(outages[position])
        start, _, hangs = next_outages[position]
        upstream = upstreams[position]
        crowding = in_flight[position] / upstream.capacity
        if crowding >= scenario.refuses_at or (start <= now and not hangs):
            seconds, cost = scenario.refusal_seconds, timeout
        elif start <= now:
            seconds = cost = timeout
        else:
            seconds = cost = min(upstream.median_seconds * size * (1 + crowding), timeout)
        in_flight[position] += 1
        heappush(endings, (now + seconds, request, position, cost))
        rows.append((position, seconds, cost))
    positions, waits, costs = np.array(rows).T
    return Requests(positions.astype(np.intp), waits, costs)


def _traffic(scenario: RoutingScenario, rng: np.random.Generator) -> Iterator[tuple[float, float]]:
    """When each request arrives, and how many times an upstream's median it takes."""
    count = scenario.requests
    times = rng.exponential(1 / scenario.requests_per_second, count).cumsum()
    sizes = rng.lognormal(0, scenario.sigma, count)
    slow = rng.random(count) < scenario.slow_share
    sizes[slow] *= 1 + rng.pareto(scenario.slow_shape, slow.sum())  # Numpy's Pareto starts at 0.
    return zip(times.tolist(), sizes.tolist(), strict=True)


def _outages(outages: Outages | None, rng: np.random.Generator) -> Iterator[Outage]:
    end = 0.0
    while outages is not None:
        start = end + rng.exponential(outages.mean_wait_seconds)
        end = start + rng.uniform(outages.shortest_seconds, outages.longest_seconds)
        yield start, end, rng.random() < outages.hanging_share
    yield math.inf, math.inf, False
