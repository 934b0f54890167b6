"""A policy for arms that slow down with their pending plays, and sometimes fail or hang."""

import math
from bisect import bisect_left, insort
from collections.abc import Set

from service.core.errors import InvalidModel
from service.core.policies.base import Abilities, Policy, Request, Slate
from service.core.policies.load_aware.costs import Costs
from service.core.policies.load_aware.health import MOST_DOUBT
from service.core.state import BanditState, Changes
from service.core.statistics.in_flight import InFlight

# An arm that is down is priced at this many failures, so a crowded arm is preferred to it.
_DOWN_PENALTY = 2.2
_HANG_IN_BASE_COSTS = 30.0
_UNKNOWN_COST_PER_PLAY, _UNKNOWN_RISK_PER_PLAY = 0.3, 0.001
_OPTIMISM, _OPTIMISM_IF_DOWN = 0.8, 0.4
_DOUBT_IF_IDLE, _DOUBT_IF_DOWN = 0.05, 0.1
_PROBE_THRIFT = 3.0
_LEAST_PRICE = 1e-300

Ranked = tuple[float, int, int]
"""A price, the load that breaks a tie, and the arm."""


class LoadAware(Policy):
    """Plays the arms where one more play adds least to the cost of all plays.

    An arm's price is its marginal cost at its present load, plus the risk that the play fails.
    That risk jumps with failures, and grows while recent plays stay unanswered. The challenger is
    tried if it may have become cheap, or come back up, and that is worth the risk. A value at
    or above `failure_cost` is a failure. Time is counted in rounds, and nothing is random.

    The first arm is the faster, and takes plays until its load outweighs that:

    >>> from markov_bandit import Bandit, Model
    >>> bandit = Bandit(Model(None, amounts=True).minimizing(), LoadAware(failure_cost=10), arms=2)
    >>> for _ in range(20):
    ...     decision = bandit.decide()
    ...     bandit.reward(decision, value=[0.2, 0.3][decision.arms[0]])
    >>> bandit.decide().arms
    [0]
    >>> sorted({bandit.decide().arms[0] for _ in range(10)})
    [0, 1]
    """

    abilities = Abilities(
        goals=("minimize",), units=("decision",), follows_moving_arms=True, comparable_means=False
    )
    statistics = (InFlight, Costs)
    needs_warm_up = False

    def __init__(self, failure_cost: float | None = None) -> None:
        if failure_cost is not None and not 0 < failure_cost < math.inf:
            raise InvalidModel("failure_cost must be a number above 0")
        self.failure_cost = failure_cost

    def attach(self, state: BanditState) -> None:
        if state.model.sign > 0:
            raise InvalidModel("load_aware needs costs: set the goal to minimize")
        self._costs = state.statistic(Costs)
        self._costs.failure_cost = self.failure_cost or math.inf
        self._loads = self._costs.in_flight.loads
        self._changes = Changes()
        self._known: list[Ranked] = []  # By their prices apart from silence, which only adds.
        self._unknown: list[Ranked] = []  # Arms with no answer to go by, by their plays.
        self._places: dict[int, tuple[list[Ranked], Ranked]] = {}

    def select(self, request: Request) -> Slate:
        state, challenger = request.state, request.challenger
        for arm in self._changes.take(state):
            self._rank(state, arm)
        cheapest = self._cheapest(state.plays, request.excluded, state.round)
        arms = [arm for _, _, arm in cheapest]
        if challenger in arms or not self._worth_trying(state, challenger, cheapest[-1][0]):
            return Slate(arms)
        arms[-1] = challenger
        return Slate(arms, explored=challenger)

    def current_means(self, state: BanditState, now: int) -> list[float | None]:
        return [None if cost is None else 0.0 - cost for cost in self._costs.expected(now)]

    def down_arms(self, state: BanditState) -> list[int]:
        doubted = (arm for arm, doubt in enumerate(self._costs.doubts()) if doubt > 0.5)
        return [arm for arm in doubted if state.arms[arm].usage.active]

    def _rank(self, state: BanditState, arm: int) -> None:
        if place := self._places.pop(arm, None):
            del place[0][bisect_left(*place)]
        if not state.arms[arm].usage.active:
            return
        curve, health, load = self._costs.curves[arm], self._costs.healths[arm], self._loads[arm]
        if curve.answers or health.streak:
            ranks, price = self._known, self._price(arm, health.doubt() if curve.answers else 1.0)
        else:
            ranks, price = self._unknown, health.plays
        self._places[arm] = place = ranks, (price, load, arm)
        insort(*place)

    def _stake(self, base: float) -> float:
        """What a play that fails or hangs is taken to cost."""
        return self.failure_cost or _HANG_IN_BASE_COSTS * base

    def _price(self, arm: int, doubt: float) -> float:
        curve, load = self._costs.curves[arm], self._loads[arm]
        price = curve.marginal_cost(load)
        if self.failure_cost:
            doubt = MOST_DOUBT if self._costs.ceilings[arm].is_reached(load) else doubt
            price += self._costs.healths[arm].failure_rate() * self.failure_cost
        return price + doubt * (_DOWN_PENALTY * self._stake(curve.base) - price)

    def _cheapest(self, count: int, excluded: Set[int], round_: int) -> list[Ranked]:
        curves, healths, found = self._costs.curves, self._costs.healths, list[Ranked]()
        for price, load, arm in self._known:
            if len(found) == count and price >= found[-1][0]:
                break
            if arm not in excluded:
                if silence := healths[arm].silence(curves[arm].cost(load), round_):
                    price = max(price, self._price(arm, healths[arm].doubt(silence)))
                insort(found, (price, load, arm))
                del found[count:]
        if self._unknown:
            base = curves[found[0][2]].base if found else 0.0
            step = _UNKNOWN_COST_PER_PLAY * base + _UNKNOWN_RISK_PER_PLAY * self._stake(base)
            for plays, load, arm in self._unknown:
                price = plays * (step or _LEAST_PRICE)
                if len(found) == count and price > found[-1][0]:
                    break
                if arm not in excluded:
                    insort(found, (price, load, arm))
                    if len(found) > count and found.pop()[2] == arm:
                        break
        return found

    def _worth_trying(self, state: BanditState, arm: int, price: float) -> bool:
        """Whether the arm should take the place of one with that price."""
        curve, health, load = self._costs.curves[arm], self._costs.healths[arm], self._loads[arm]
        round_ = state.round
        if not curve.answers:
            gain = min(price, self._stake(price)) / (2 * state.active_arms)
            return self._probe_is_due(arm, round_, gain, self._stake(price))
        variance = curve.variance(load, round_, state.weight(curve.as_of))
        # Plays that are under way will tell as much as new ones would.
        deviation = math.sqrt(variance * curve.noise / (curve.noise + variance * health.silent))
        hopeful = curve.marginal_cost(load) * math.exp(-_OPTIMISM * deviation)
        if hopeful >= price:
            return False
        if (ceiling := self._costs.ceilings[arm]).is_reached(load):
            return ceiling.retry_is_due(load, round_)
        doubt = health.doubt(health.silence(curve.cost(load), round_))
        stake = self._stake(curve.base)
        hope = math.exp(-(_OPTIMISM_IF_DOWN if doubt > _DOUBT_IF_DOWN else _OPTIMISM) * deviation)
        kept = health.kept(round_) * state.weight(health.trials_as_of)
        risk = health.failure_rate(kept) * (self.failure_cost or 0.0)
        hopeful = curve.marginal_cost(load) * hope + risk
        if hopeful >= price:
            return False
        doubt = doubt if load else max(doubt, _DOUBT_IF_IDLE)
        if hopeful + doubt * (stake - hopeful) < price:
            return True
        gain = self._gain(arm, curve.base * hope, min(price, stake))
        return self._probe_is_due(arm, round_, gain, doubt * stake)

    def _gain(self, arm: int, base: float, price: float) -> float:
        """What the arm would save in each round, if it took plays until it reached that price."""
        if not base:
            return price
        cost = math.sqrt(price * base)
        load = (cost / base - 1) / self._costs.curves[arm].slope + 1
        return min(1.0, load / self._costs.healths[arm].wait(cost)) * (price - cost)

    def _probe_is_due(self, arm: int, round_: int, gain: float, loss: float) -> bool:
        """Balances what probes lose against what is missed between a recovery and the next one.

        An outage is expected to last as long again as it has, so pauses grow as its square root.
        """
        health = self._costs.healths[arm]
        pause, outage = round_ + 1 - health.played_in, round_ + 1 - health.newest_success
        return pause * pause * gain > _PROBE_THRIFT * loss * outage
