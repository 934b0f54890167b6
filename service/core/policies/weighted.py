"""Policies that draw from weights, so that each decision has its exact probability."""

import math
from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import Any

from service.core.allocation import Allocation, Weights
from service.core.policies.base import Abilities, Policy, Request, Slate
from service.core.policies.draws import Draws, uniform
from service.core.state import BanditState, Changes
from service.core.statistics.base import Derived, Statistic

_STREAM = 3
# New weights are due when rounds and rewards together have grown by a share, or by the most gap.
_GROWTH, _MOST_GAP = 1 / 32, 256
# No arm's chance is below this share of an even split: c/√n, and in the end a fixed one.
_EARLY_FLOOR, _LAST_FLOOR = 0.25, 0.005


def exploration_floor(state: BanditState) -> float:
    return max(_EARLY_FLOOR / math.sqrt(1 + state.observations / state.plays), _LAST_FLOOR)


class StoredWeights(Derived[Weights]):
    """The policy's latest weights, while it draws from them."""

    name = "weights"
    stage = 3

    def derive(self) -> Weights:
        return self.state.policy.weights(self.state)

    def parse(self, fields: list[Any]) -> Weights:
        return Weights(*fields)

    def progress(self) -> float:
        return self.state.round + self.state.observations / self.state.plays

    def lifetime(self) -> float:
        arms = len(self.state.arms)
        held = min(self.progress(), 2 * max(self.state.clock(), _MOST_GAP))  # Less, if it fades.
        return max(min(held * _GROWTH, max(_MOST_GAP, arms / 2)), arms / 16)

    def terms(self) -> list[Any]:
        state, quote = self.state, self.state.quote
        prices = quote and [quote.penalties.tolist(), quote.floors.tolist()]
        return [*super().terms(), type(state.policy).__name__, state.probed, prices]

    def played(self, first_round: int, arms: Iterable[int]) -> None:
        if self.state.draws_from_weights() and StoredWeights in self.state.policy.statistics:
            super().played(first_round, arms)


class Weighted(Policy):
    """Draws slates from its `weights`, after exclusions and shares. A subclass gives those."""

    statistics: tuple[type[Statistic], ...] = (StoredWeights,)

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self._uniforms = Draws(seed, uniform, _STREAM)
        self._changes = Changes()
        self._retired: set[int] = set()
        self._cached: tuple[Weights, object, Allocation] | None = None

    def draws_from_weights(self, state: BanditState) -> bool:
        return True

    def select(self, request: Request) -> Slate:
        return Weighted.select_ahead(self, request, 1)[0]

    def select_ahead(self, request: Request, count: int) -> list[Slate]:
        allocation, uniforms = (
            self.allocation(request),
            self._uniforms.span(request.round, count, 2),
        )
        slates = starmap(allocation.draw, uniforms.tolist())
        return [Slate(arms, None, allocation.propensities(arms)) for arms in slates]

    def propensities(self, request: Request, arms: Sequence[int]) -> list[float] | None:
        return self.allocation(request).propensities(arms)

    def allocation(self, request: Request) -> Allocation:
        state, weights = request.state, self._weights_in_force(request.state)
        for position in self._changes.take(state):
            if state.arms[position].usage.active:
                self._retired.discard(position)
            else:
                self._retired.add(position)
        cached, limits = self._cached, (self._retired | request.excluded, state.shares)
        if cached is None or cached[0] is not weights or cached[1] != limits:
            self._cached = cached = weights, limits, weights.allocation(state.plays, *limits)
        return cached[2]

    def _weights_in_force(self, state: BanditState) -> Weights:
        return state.statistic(StoredWeights).current()


class Fixed(Weighted):
    """A plain A/B test: it splits the plays by `weights`, or evenly, whatever the rewards are.

    `weights` are by position. An arm that has none, or is added later, gets their mean.

    >>> from markov_bandit import Bandit, Bernoulli, Model
    >>> decision = Bandit(Model(Bernoulli(), (0, 1)), Fixed(weights=[9, 1]), arms=2).decide()
    >>> decision.arms, decision.propensities
    ([0], [0.9])
    """

    abilities = Abilities(slots=True, propensities=True, local=True, plays_for_verdict=True)
    statistics = ()

    def __init__(self, seed: int = 0, weights: Sequence[float | None] = ()) -> None:
        super().__init__(seed)
        given = [weight for weight in weights if weight is not None]
        self._usual = sum(given) / len(given) if given else 1.0
        self._given = [self._usual if weight is None else weight for weight in weights]
        self._weights = Weights([], [], [])

    def weights(self, state: BanditState) -> Weights:
        if len(self._weights.weights) != (arms := len(state.arms)):
            weights = (self._given + [self._usual] * arms)[:arms]
            self._weights = Weights(weights, list(range(arms)), list(range(state.plays)))
        return self._weights

    _weights_in_force = weights
