"""Sums for each arm that `thompson` needs and that periods do not hold."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from service.core.families.base import Floats
from service.core.observation import Neighbours, Observation
from service.core.state import BanditState
from service.core.statistics.base import Figures, Statistic


class _ArmSums(Statistic):
    """A row of `sums` for each arm. With forgetting it stands as of the arm's round in `as_of`."""

    def __init__(self, state: BanditState, width: int) -> None:
        super().__init__(state)
        self.sums: Floats = np.zeros((len(state.arms), width))
        self.as_of: Floats = np.zeros(len(state.arms))

    @abstractmethod
    def _count(self, arm: int, observation: Observation) -> None: ...

    def learn(self, arm: int, observation: Observation, neighbours: Neighbours) -> None:
        self._count(arm, observation)

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        self._count(arm, observation)

    def arms_added(self) -> None:
        added = len(self.state.arms) - len(self.as_of)
        self.sums = np.pad(self.sums, ((0, added), (0, 0)))
        self.as_of = np.pad(self.as_of, (0, added))

    def faded(self) -> Floats:
        """The sums as they count now."""
        if self.state.half_life is None:
            return self.sums
        return self.sums * np.exp2((self.as_of - self.state.round) / self.state.half_life)[:, None]

    def dump(self, part: int) -> Any:
        return [float(self.as_of[part]), *self.sums[part].tolist()]

    def load(self, part: int, data: Any) -> None:
        if part >= len(self.as_of):
            self.arms_added()
        self.as_of[part], *self.sums[part] = data

    def figures(self) -> Figures:
        return {"sums": self.faded().ravel().tolist()}

    def _weight(self, arm: int, round_: int) -> float:
        """Readies the arm's row for a play of that round, and says what the play counts for."""
        self.changed.add(arm)
        if self.state.half_life is None:
            return 1.0
        decay, as_of = self.state.decay, int(self.as_of[arm])
        if round_ <= as_of:
            return decay.weight(round_, as_of)
        self.sums[arm] *= decay.weight(as_of, round_)
        self.as_of[arm] = round_
        return 1.0


class SlotCounts(_ArmSums):
    """Each arm's observations in each slot."""

    name = "thompson-slots"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state, state.plays)

    def mean_weights(self, slot_weights: Floats) -> Floats:
        """For each arm, the mean weight of the slots that it was observed in; or 1."""
        tiny = 1e-100
        means: Floats = (self.sums.dot(slot_weights) + tiny) / (self.sums.sum(axis=1) + tiny)
        return means

    def _count(self, arm: int, observation: Observation) -> None:
        weight = self._weight(arm, observation.round)
        self.sums[arm, observation.slot] += weight


class Sizes(_ArmSums):
    """Each arm's amounts above 0: their number, and the sums of their roots, sizes and squares."""

    name = "thompson-sizes"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state, 4)

    def _count(self, arm: int, observation: Observation) -> None:
        if size := abs(observation.value):
            weight = self._weight(arm, observation.round)
            self.sums[arm] += (weight, weight * math.sqrt(size), weight * size, weight * size**2)
