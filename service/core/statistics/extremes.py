"""Each arm's few highest and lowest rewards, so that an outlier can be named."""

import math
from typing import Any, NamedTuple

from service.core.observation import Arrival, Observation
from service.core.state import BanditState
from service.core.statistics.base import Statistic

_KEPT = 3  # At each end.
_HALF_LIVES_KEPT = 6


class Extreme(NamedTuple):
    """`decided_at` is None for imported history."""

    score: float
    round: int
    decided_at: int | None


class Extremes(Statistic):
    """`arms` holds each arm's extremes, lowest first. Of equal rewards the first is kept."""

    name = "extremes"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.arms: dict[int, list[Extreme]] = {}
        self._lifetime = _HALF_LIVES_KEPT * (state.half_life or math.inf)

    def arrived(self, arm: int, arrival: Arrival) -> None:
        if arrival.kind == "reported" and arrival.value is not None:
            self._offer(arm, arrival.value, arrival.round, arrival.decided_at)

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        self._offer(arm, observation.value, observation.round, None)

    def dump(self, part: int) -> Any:
        return [list(extreme) for extreme in self.arms[part]]

    def load(self, part: int, data: Any) -> None:
        self.arms[part] = [Extreme(*extreme) for extreme in data]

    def _offer(self, arm: int, score: float, round_: int, decided_at: int | None) -> None:
        known = self.arms.get(arm, [])
        if self._lifetime < math.inf:
            known = [extreme for extreme in known if extreme.round > round_ - self._lifetime]
        if len(known) == 2 * _KEPT and known[_KEPT - 1].score <= score <= known[_KEPT].score:
            return
        known = sorted([*known, Extreme(score, round_, decided_at)], key=lambda kept: kept.score)
        del known[_KEPT:-_KEPT]
        self.arms[arm] = known
        self.changed.add(arm)
