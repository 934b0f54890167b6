"""Round-robin KL-UCB: Algorithm 1 of Moulos, NeurIPS 2020 (arXiv 2001.11201)."""

from bisect import bisect_left, insort
from collections.abc import Set

from service.core.bandit import Bandit
from service.core.errors import InvalidModel
from service.core.policies.base import Choice, exploration_budget

DEFAULT_LOGLOG_WEIGHT = 3.0

_Rank = tuple[float, int, int]


def default_delta(arms: int) -> float:
    return 1 / (10 * arms)


class RoundRobinKLUCB:
    """Plays the best means among well-played arms, and lets one challenger a round contest them.

    An arm may lead once it was played in a share `delta` (δ, below 1/K) of its rounds. `delta`
    is meant for `delta_arms` active arms, by default as many as it first meets, and δ·K stays
    fixed when arms come and go. `loglog_weight` is the c of g(t).

    Arms are kept sorted and only those that changed move, so a round hardly depends on K.
    """

    def __init__(
        self,
        delta: float | None = None,
        loglog_weight: float = DEFAULT_LOGLOG_WEIGHT,
        delta_arms: int | None = None,
    ) -> None:
        self._delta = delta
        self._delta_arms = delta_arms
        self._loglog_weight = loglog_weight
        self._ranking: list[_Rank] = []  # Best last, where moving an entry is cheapest.
        self._ranks: dict[int, _Rank] = {}

    def delta(self, active_arms: int) -> float:
        """δ for that many active arms."""
        if self._delta is None:
            return default_delta(active_arms)
        if self._delta_arms is None:
            self._delta_arms = active_arms
        if not 0 < self._delta < 1 / self._delta_arms:
            raise InvalidModel(f"delta must be above 0 and below 1/K = {1 / self._delta_arms:g}")
        return self._delta * (self._delta_arms / active_arms)

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        family = bandit.model.family
        if family is None:
            raise InvalidModel("round_robin_klucb needs the model's transitions")
        self._rerank(bandit)
        leaders = self._leaders(bandit, excluded)
        arm = bandit.arms[challenger]
        if challenger in leaders or not arm.evidence.lifetime.count:
            return leaders, None
        # U > m without finding U: either the mean is above m, or m lies inside the bound.
        mean, weakest = arm.evidence.weighted.mean, self._ranks[leaders[-1]][0]
        if mean <= weakest:
            if weakest >= family.highest:
                return leaders, None
            observations = bandit.effective_observations(arm)
            budget = exploration_budget(bandit.clock(), self._loglog_weight)
            if observations and not family.within(mean, weakest, budget / observations):
                return leaders, None
        leaders[-1] = challenger
        return leaders, challenger

    def _rerank(self, bandit: Bandit) -> None:
        ranking, ranks = self._ranking, self._ranks
        for position in bandit.changed:
            old = ranks.pop(position, None)
            if old is not None:
                # Most changes are to the leader, which mostly stays on top: that needs no search.
                del ranking[-1 if old is ranking[-1] else bisect_left(ranking, old)]
            arm = bandit.arms[position]
            usage, tally = arm.usage, arm.evidence.weighted
            if usage.active and tally.count:
                ranks[position] = rank = (tally.mean, -usage.plays, -position)
                if ranking and rank < ranking[-1]:
                    insort(ranking, rank)
                else:
                    ranking.append(rank)

    def _leaders(self, bandit: Bandit, excluded: Set[int]) -> list[int]:
        arms, delta = bandit.arms, self.delta(bandit.active_arms)
        leaders: list[int] = []
        rest: list[int] = []
        for rank in reversed(self._ranking):
            position = -rank[2]
            if position in excluded:
                continue
            if not bandit.has_share(arms[position].usage, delta):
                rest.append(position)
                continue
            leaders.append(position)
            if len(leaders) == bandit.plays:
                return leaders
        rest.sort(key=lambda position: -bandit.effective_observations(arms[position]))
        leaders += rest[: bandit.plays - len(leaders)]
        return sorted(leaders, key=self._ranks.__getitem__, reverse=True)
