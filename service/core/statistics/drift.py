"""Where each arm's mean has drifted of late, and whether such drifts have proved to last."""

import math
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from service.core.observation import Neighbours, Observation
from service.core.state import BanditState
from service.core.statistics.base import Statistic

DRIFT_ROUNDS = 60.0
"""A reward's weight in the recent mean falls by a factor of e in this many rounds."""
PRIOR_WEIGHT = 4.0
"""The long-run mean counts as this many independent rewards in the recent one."""

_MOST_CORRELATION = 0.99
_LEAST_WEIGHT_TO_TEST = 2 * PRIOR_WEIGHT


@dataclass(slots=True)
class Drift:
    """Sums over an arm's rewards, after removing what the previous reward predicts of each.

    Each residual is worth `weight` of an independent reward. `products` / `squares` regresses it
    on the recent mean's distance from the long-run one: near 0 in a chain, and 1 under a drift.
    """

    as_of: int = 0
    recent_total: float = 0.0
    recent_weight: float = 0.0
    total: float = 0.0
    weight: float = 0.0
    squares: float = 0.0
    products: float = 0.0
    steps: int = 0  # Pairs of rewards one round apart.
    movement: float = 0.0  # Half their summed squared differences.
    scatter: float = 0.0  # Over those pairs, the summed squared distances from the long-run mean.

    def add(self, observation: Observation, before: Observation | None, kept: float) -> None:
        """`kept` is what forgetting has left of the earlier sums."""
        value, previous, correlation = observation.value, 0.0, 0.0
        mean = self.total / self.weight if self.weight else value
        if before is not None:
            gap, previous = observation.round - before.round, before.value
            if gap == 1:
                self.steps += 1
                self.movement += (value - previous) ** 2 / 2
                self.scatter += ((value - mean) ** 2 + (previous - mean) ** 2) / 2
            if self.scatter > self.movement:
                correlation = min(1 - self.movement / self.scatter, _MOST_CORRELATION) ** gap
        rest = (value - correlation * previous) / (1 + correlation)
        weight = (1 - correlation) / (1 + correlation)
        faded = math.exp((self.as_of - observation.round) / DRIFT_ROUNDS)
        total, recent = faded * self.recent_total, faded * self.recent_weight
        if self.weight > _LEAST_WEIGHT_TO_TEST:
            shift = (total - mean * recent) / (recent + PRIOR_WEIGHT)
            self.squares = kept * self.squares + weight * shift * shift
            self.products = kept * self.products + shift * (rest - weight * mean)
        self.as_of = observation.round
        self.recent_total, self.recent_weight = total + rest, recent + weight
        self.total, self.weight = kept * self.total + rest, kept * self.weight + weight


_FIELDS = attrgetter(*Drift.__slots__)


class Drifts(Statistic):
    """It leaves out a reward that a later play's has overtaken, so `verify` has no figures."""

    name = "drifts"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.arms = [Drift() for _ in state.arms]

    def arms_added(self) -> None:
        self.arms += [Drift() for _ in self.state.arms[len(self.arms) :]]

    def learn(self, arm: int, observation: Observation, neighbours: Neighbours) -> None:
        drift = self.arms[arm]
        if observation.round > drift.as_of:
            kept = self.state.decay.weight(drift.as_of, observation.round)
            drift.add(observation, neighbours[0], kept)
            self.changed.add(arm)

    def dump(self, part: int) -> Any:
        return list(_FIELDS(self.arms[part]))

    def load(self, part: int, data: Any) -> None:
        self.arms[part] = Drift(*data)
