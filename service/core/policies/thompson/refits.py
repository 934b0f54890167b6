"""Keeps the latest `Adjustment`, since fitting one costs as much as dozens of decisions."""

from typing import Any

import numpy as np

from service.core.decision import Decision
from service.core.policies.arm_table import ArmTable
from service.core.policies.thompson.adjustment import Adjustment, adjust
from service.core.policies.thompson.sums import Sizes, SlotCounts
from service.core.state import BanditState
from service.core.statistics.base import Statistic
from service.core.statistics.periods import Periods

# A new fit is due when the observations have grown by a share, held between these gaps.
_GROWTH = 1 / 16
_LEAST_GAP, _MOST_GAP, _MOST_GAP_AN_ARM = 32, 1000, 8


class Refits(Statistic):
    """A fit is made after the decision that finds one due, and stored for every replica."""

    name = "thompson-fit"
    stage = 2

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self._table = ArmTable()
        self._latest: Adjustment | None = None
        self._active_arms = 0
        self._due_at = 0.0  # In observations.

    def current(self) -> Adjustment:
        """The stored fit, unless it is of other arms."""
        latest = self._latest
        if latest is None or len(latest.worth) != len(self.state.arms):
            return self._fit()
        return latest

    def fresh(self) -> Adjustment:
        """The stored fit, unless a new one is due. It stores nothing."""
        return self._fit() if self._is_due() else self.current()

    def served(self, decision: Decision) -> None:
        if self._is_due():
            state = self.state
            self._latest, self._active_arms = self._fit(), state.active_arms
            held = state.observations if state.half_life is None else self._table.total()
            most = max(_MOST_GAP, _MOST_GAP_AN_ARM * len(state.arms))
            least = min(state.observations / 2, max(_LEAST_GAP, len(state.arms) / 2))
            self._due_at = state.observations + max(1.0, least, min(held * _GROWTH, most))
            self.changed.add(0)

    def dump(self, part: int) -> Any:
        if (fit := self._latest) is None:
            return None
        columns = fit.exposures, fit.totals, fit.worth, fit.slot_weights
        return [self._due_at, self._active_arms, fit.round, *(each.tolist() for each in columns)]

    def load(self, part: int, data: Any) -> None:
        self._latest = None
        if data is not None:
            self._due_at, self._active_arms, round_, *columns = data
            self._latest = Adjustment(round_, *map(np.array, columns))

    def _is_due(self) -> bool:
        state, latest = self.state, self._latest
        if latest is None or state.observations >= self._due_at:
            return True
        if state.active_arms != self._active_arms or len(state.arms) != len(latest.worth):
            return True
        half_life = state.half_life
        return half_life is not None and state.round - latest.round >= max(half_life, _LEAST_GAP)

    def _fit(self) -> Adjustment:
        self._table.refresh(self.state)
        return adjust(self.state, self._table, self._latest)


def statistics_for(state: BanditState) -> tuple[type[Statistic], ...]:
    """What `thompson` reads under that bandit's model."""
    model = state.model
    if model.is_markov:
        return ()
    sizes, slots = (Sizes,) if model.amounts else (), (SlotCounts,) if model.slots else ()
    return (Periods, *sizes, *slots, Refits)
