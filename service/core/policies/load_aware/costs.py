"""The statistic behind `load_aware`: each arm's cost curve, health and ceiling."""

import math
from operator import attrgetter
from typing import Any

from service.core.decision import Decision
from service.core.observation import Arrival, Observation
from service.core.policies.load_aware.curve import Curve
from service.core.policies.load_aware.health import Ceiling, Health
from service.core.state import BanditState
from service.core.statistics.base import Statistic
from service.core.statistics.in_flight import InFlight

_CURVE_FIELDS, _HEALTH_FIELDS = attrgetter(*Curve.__slots__), attrgetter(*Health.__slots__)
_CEILING_FIELDS = attrgetter(*Ceiling.__slots__)


class Costs(Statistic):
    """Learns from each answer as it arrives, without waiting for a window to close.

    The result depends on the order of arrival, so `verify` has no figures to compare.
    """

    name = "costs"
    stage = 1

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.failure_cost = math.inf
        self.in_flight = state.statistic(InFlight)
        self.curves: list[Curve] = []
        self.healths: list[Health] = []
        self.ceilings: list[Ceiling] = []
        self.arms_added()

    def arms_added(self) -> None:
        added = range(len(self.state.arms) - len(self.curves))
        self.curves += [Curve() for _ in added]
        self.healths += [Health() for _ in added]
        self.ceilings += [Ceiling() for _ in added]

    def served(self, decision: Decision) -> None:
        for arm in decision.arms:
            self.healths[arm].served(decision.round)
            self.changed.add(arm)

    def arrived(self, arm: int, arrival: Arrival) -> None:
        if arrival.kind == "late" or (arrival.kind == "defaulted" and arrival.value is None):
            return
        health, load, load_met = (
            self.healths[arm],
            self.in_flight.loads[arm],
            self.in_flight.load_met,
        )
        load_met = load if load_met is None else load_met
        if arrival.value is None:
            self.curves[arm].as_of = self.state.round  # Or it would be tried in every turn.
        elif (cost := -arrival.value) >= self.failure_cost:
            self._failed(arm, arrival.round, load_met)
        else:
            self._succeeded(arm, cost if cost > 0 else 0.0, arrival.round, load_met)
        health.heard(load)
        if arrival.round > health.newest_answered:
            health.newest_answered = arrival.round
            health.silent, health.silent_rounds = self.in_flight.served_after(arm, arrival.play)
        self.changed.add(arm)

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        """History tells what an arm costs, as if without load, but not whether it is down now."""
        if -observation.value < self.failure_cost:
            self.curves[arm].learn(max(-observation.value, 0.0), 0, 0, observation.round, 1.0)
            self.changed.add(arm)

    def doubts(self) -> list[float]:
        """For the report: each arm's probability of being down.

        Silence counts only up to the newest play that any arm answered. After that, it may as well
        be the clients that have not reported.
        """
        heard_until, found = max(health.newest_answered for health in self.healths), []
        for curve, health, load in zip(
            self.curves, self.healths, self.in_flight.loads, strict=True
        ):
            overtaken = heard_until * health.silent > health.silent_rounds
            silence = health.silence(curve.cost(load), heard_until) if overtaken else 0.0
            found.append(1.0 if health.streak and not curve.answers else health.doubt(silence))
        return found

    def expected(self, now: int) -> list[float | None]:
        """For the report: what a play of each arm costs at its present load, failures included."""
        found = list[float | None]()
        for arm, doubt in enumerate(self.doubts()):
            curve, health, failure_cost = self.curves[arm], self.healths[arm], self.failure_cost
            load = self.in_flight.count(arm, now)
            # At a load lower than any so far, the curve can fall below every cost that was seen.
            cost = min(max(curve.cost(load), health.least_cost or 0.0), failure_cost)
            if failure_cost < math.inf:
                doubt = 1.0 if self.ceilings[arm].is_reached(load) else doubt
                risk = doubt + (1 - doubt) * health.failures / (health.trials + 1)
                cost += risk * (failure_cost - cost)
            found.append(cost if curve.answers or health.streak else None)
        return found

    def dump(self, part: int) -> Any:
        curve, health, ceiling = self.curves[part], self.healths[part], self.ceilings[part]
        return [[*_CURVE_FIELDS(curve)], [*_HEALTH_FIELDS(health)], [*_CEILING_FIELDS(ceiling)]]

    def load(self, part: int, data: Any) -> None:
        self.curves[part], self.healths[part] = Curve(*data[0]), Health(*data[1])
        self.ceilings[part] = Ceiling(*data[2])
        self.state.journal.mark(part)

    def _succeeded(self, arm: int, cost: float, played_in: int, load_met: int) -> None:
        state, curve, health = self.state, self.curves[arm], self.healths[arm]
        round_, load = state.round, self.in_flight.loads[arm]
        health.count(False, played_in, round_, state.weight(health.trials_as_of))
        health.succeeded(cost, played_in, round_, health.silence(curve.cost(load), round_))
        curve.learn(cost, load_met, load, round_, state.weight(curve.as_of))
        self.ceilings[arm].succeeded(load_met)

    def _failed(self, arm: int, played_in: int, load_met: int) -> None:
        state, health = self.state, self.healths[arm]
        if health.successes and played_in > health.newest_success:
            quick = state.round - played_in < health.wait(self.curves[arm].cost(load_met))
            if self.ceilings[arm].explains(load_met, quick, health.streak, state.round):
                return
        health.count(True, played_in, state.round, state.weight(health.trials_as_of))
