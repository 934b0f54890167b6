"""Three plain load balancers, as baselines. They follow ideas in Envoy and Finagle."""

import math
import random
from collections.abc import Callable, Sequence

from service.lab.routing.scenario import RoutingScenario
from service.lab.routing.world import Router

_FAILURES_TO_EJECT = 5
_EJECTED_SECONDS = 30
_SMOOTHING = 0.1


class _Balancer:
    def __init__(self, scenario: RoutingScenario, seed: int) -> None:
        self._all = range(len(scenario.upstreams))
        self._failure_cost = scenario.timeout_seconds
        self._in_flight = [0] * len(self._all)
        self._random = random.Random(seed)

    def _two_of(self, upstreams: Sequence[int]) -> list[int]:
        """Two independent picks, which may be the same."""
        return self._random.choices(upstreams, k=2)


class LeastRequests(_Balancer):
    """Of two random picks, the one with fewer in flight. Five failures in a row eject for 30 s."""

    def __init__(self, scenario: RoutingScenario, seed: int) -> None:
        super().__init__(scenario, seed)
        self._failures = [0] * len(self._all)
        self._back_at = [-math.inf] * len(self._all)

    def route(self, request: int, now: float) -> int:
        admitted = [upstream for upstream in self._all if self._back_at[upstream] <= now]
        chosen = min(self._two_of(admitted or self._all), key=self._in_flight.__getitem__)
        self._in_flight[chosen] += 1
        return chosen

    def finish(self, request: int, upstream: int, cost: float, now: float) -> None:
        self._in_flight[upstream] -= 1
        self._failures[upstream] = self._failures[upstream] + 1 if cost >= self._failure_cost else 0
        if self._failures[upstream] == _FAILURES_TO_EJECT:
            self._failures[upstream], self._back_at[upstream] = 0, now + _EJECTED_SECONDS


class LeastCost(_Balancer):
    """Of all upstreams, the one with the lowest smoothed cost × (requests in flight + 1)."""

    def __init__(self, scenario: RoutingScenario, seed: int) -> None:
        super().__init__(scenario, seed)
        self._costs = [0.0] * len(self._all)

    def route(self, request: int, now: float) -> int:
        costs, in_flight = self._costs, self._in_flight
        chosen = min(
            self._candidates(), key=lambda n: (costs[n] * (in_flight[n] + 1), in_flight[n])
        )
        in_flight[chosen] += 1
        return chosen

    def finish(self, request: int, upstream: int, cost: float, now: float) -> None:
        self._in_flight[upstream] -= 1
        smoothed = self._costs[upstream] or cost
        self._costs[upstream] = smoothed + _SMOOTHING * (cost - smoothed)

    def _candidates(self) -> Sequence[int]:
        return self._all


class LeastCostOfTwo(LeastCost):
    """`LeastCost`, of two random picks."""

    def _candidates(self) -> Sequence[int]:
        return self._two_of(self._all)


BALANCERS: dict[str, Callable[[RoutingScenario, int], Router]] = {
    "least_requests": LeastRequests,
    "least_cost_of_two": LeastCostOfTwo,
    "least_cost": LeastCost,
}
