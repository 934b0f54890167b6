"""Routes with a policy, through the same `Bandit` that serves."""

from service.core.bandit import Bandit
from service.core.decision import Decision
from service.core.model import Model
from service.lab.routing.scenario import RoutingScenario
from service.lab.simulation.contenders import Contender

COSTS = Model(None, amounts=True).minimizing()
_MICROSECONDS = 1_000_000


class BanditRouter:
    """Each request is a decision, and its cost is reported when it ends."""

    def __init__(self, contender: Contender, scenario: RoutingScenario, seed: int) -> None:
        policy, arms = contender.build(seed), len(scenario.upstreams)
        self._bandit = Bandit(COSTS, policy, arms, half_life=contender.half_life, seed=seed)
        self._bandit.set_shares(contender.shares)
        self._decisions: dict[int, Decision] = {}

    def route(self, request: int, now: float) -> int:
        self._decisions[request] = decision = self._bandit.decide(now=int(now * _MICROSECONDS))
        return decision.arms[0]

    def finish(self, request: int, upstream: int, cost: float, now: float) -> None:
        decision = self._decisions.pop(request)
        self._bandit.reward(decision, upstream, cost, now=int(now * _MICROSECONDS))
