"""Round-robin KL-UCB: Algorithm 1 of Moulos, NeurIPS 2020 (arXiv 2001.11201).

After t rounds, arm a has N_a plays and the sample mean Ȳ_a. The next round goes so:

1. Warm-up: the first K rounds play each arm M times. The bandit does this for every policy.
2. The eligible arms are those with N_a ≥ δ·t.
3. The leaders are the M eligible arms with the highest means.
4. The challenger b is arm t mod K. It comes with the request.
5. If its upper bound U_b is above the weakest leader's mean, b takes that leader's slot.
"""

from bisect import bisect_left, insort
from collections.abc import Set

from service.core.errors import InvalidModel
from service.core.policies.base import (
    Abilities,
    Policy,
    Request,
    Slate,
    default_delta,
    exploration_budget,
)
from service.core.state import BanditState, Changes

DEFAULT_LOGLOG_WEIGHT = 3.0

Rank = tuple[float, int, int]
"""A mean, then the negated plays and position, which break ties."""


class RoundRobinKLUCB(Policy):
    """Plays the best means among well-played arms, and lets one challenger a round contest them.

    An arm may lead once it was played in a share `delta` (δ, below 1/K) of its rounds. `delta`
    is meant for `delta_arms` active arms, by default as many as it first meets, and δ·K stays
    fixed when arms come and go. `loglog_weight` is the c of g(t) = ln t + c·ln ln t.

    >>> from markov_bandit import Bandit, Bernoulli, Model
    >>> bandit = Bandit(Model(Bernoulli(), (0, 1)), RoundRobinKLUCB(), arms=3)
    >>> for _ in range(100):
    ...     decision = bandit.decide()
    ...     bandit.reward(decision, value=decision.arms == [2])
    >>> [arm.usage.plays for arm in bandit.arms]
    [1, 1, 98]
    """

    abilities = Abilities(needs_transitions=True, explores_widely=True)

    def __init__(
        self,
        delta: float | None = None,
        loglog_weight: float = DEFAULT_LOGLOG_WEIGHT,
        delta_arms: int | None = None,
    ) -> None:
        self._delta = delta
        self._delta_arms = delta_arms
        self._loglog_weight = loglog_weight
        self._by_mean = SortedMeans()
        self._in_force = 0, 0.0  # A number of active arms, and δ for it.

    def select(self, request: Request) -> Slate:
        state, challenger = request.state, request.challenger
        family = state.model.family
        if family is None:
            raise InvalidModel("round_robin_klucb needs the model's transitions or spread")
        leaders = self._leaders(state, request.excluded)
        arm = state.arms[challenger]
        if challenger in leaders or not arm.evidence.lifetime.count:
            return Slate(leaders)

        # Step 5. U_b = sup{y : N_b·D(Ȳ_b‖y) ≤ g(t)} is above the weakest mean m exactly when
        # Ȳ_b > m, or when m is below the top of the range and N_b·D(Ȳ_b‖m) < g(t).
        mean, weakest = arm.evidence.weighted.mean, self._by_mean.ranks[leaders[-1]][0]
        if mean <= weakest:
            if weakest >= family.highest:
                return Slate(leaders)
            observations = state.effective_observations(arm)
            budget = exploration_budget(state.clock(), self._loglog_weight)
            if observations and not family.divergence(mean, weakest) < budget / observations:
                return Slate(leaders)
        leaders[-1] = challenger
        return Slate(leaders, challenger)

    def _leaders(self, state: BanditState, excluded: Set[int]) -> list[int]:
        """Steps 2 and 3, best first."""
        by_mean, arms = self._by_mean, state.arms
        by_mean.refresh(state)
        if self._in_force[0] != state.active_arms:
            self._in_force = state.active_arms, self.delta(state.active_arms)
        delta = self._in_force[1]
        leaders: list[int] = []
        ineligible: list[int] = []
        for rank in reversed(by_mean.ascending):
            position = -rank[2]
            if position in excluded:
                continue
            if not state.has_share(arms[position].usage, delta):
                ineligible.append(position)
                continue
            leaders.append(position)
            if len(leaders) == state.plays:
                return leaders
        # In the paper M arms are always eligible (Proposition 1). Exclusions can leave fewer.
        ineligible.sort(key=lambda position: -state.effective_observations(arms[position]))
        leaders += ineligible[: state.plays - len(leaders)]
        return sorted(leaders, key=by_mean.ranks.__getitem__, reverse=True)

    def delta(self, active_arms: int) -> float:
        """δ for that many active arms."""
        if self._delta is None:
            return default_delta(active_arms)
        if self._delta_arms is None:
            self._delta_arms = active_arms
        if not 0 < self._delta < 1 / self._delta_arms:
            raise InvalidModel(f"delta must be above 0 and below 1/K = {1 / self._delta_arms:g}")
        return self._delta * (self._delta_arms / active_arms)


class SortedMeans:
    """The active, observed arms in order of their means. Only those that changed are moved."""

    def __init__(self) -> None:
        self.ascending: list[Rank] = []  # Best last, where moving an entry is cheapest.
        self.ranks: dict[int, Rank] = {}
        self._changes = Changes()

    def refresh(self, state: BanditState) -> None:
        ascending, ranks = self.ascending, self.ranks
        for position in self._changes.take(state):
            old = ranks.get(position)
            if old is not None:
                # Most changes are to the leader, which mostly stays on top: that needs no search.
                del ascending[-1 if old is ascending[-1] else bisect_left(ascending, old)]
            arm = state.arms[position]
            usage, stats = arm.usage, arm.evidence.weighted
            if usage.active and stats.count:
                ranks[position] = rank = (stats.mean, -usage.plays, -position)
                if ascending and rank < ascending[-1]:
                    insort(ascending, rank)
                else:
                    ascending.append(rank)
            elif old is not None:
                del ranks[position]
