"""What the report may say of arms under `load_aware`."""

import math

from service.core.policies.load_aware.costs import Costs


def doubts(costs: Costs) -> list[float]:
    """Each arm's probability of being down.

    Silence counts only up to the newest play that any arm answered. After that, it may as well be
    the clients that have not reported.
    """
    heard_until = max(health.newest_answered for health in costs.healths)
    found = []
    for curve, health, load in zip(costs.curves, costs.healths, costs.in_flight.loads, strict=True):
        overtaken = heard_until * health.silent > health.silent_rounds
        silence = health.silence(curve.cost(load), heard_until) if overtaken else 0.0
        found.append(1.0 if health.streak and not curve.answers else health.doubt(silence))
    return found


def current_costs(costs: Costs, now: int) -> list[float | None]:
    """What a play of each arm is expected to cost at its present load, failures included."""
    found = list[float | None]()
    for arm, doubt in enumerate(doubts(costs)):
        curve, health, failure_cost = costs.curves[arm], costs.healths[arm], costs.failure_cost
        load = costs.in_flight.count(arm, now)
        cost = min(curve.cost(load), failure_cost)
        if failure_cost < math.inf:
            doubt = 1.0 if costs.ceilings[arm].is_reached(load) else doubt
            risk = doubt + (1 - doubt) * health.failures / (health.trials + 1)
            cost += risk * (failure_cost - cost)
        found.append(cost if curve.answers or health.streak else None)
    return found
