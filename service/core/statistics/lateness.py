"""Rewards that came after their window had closed, and how long they took."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from typing import Any

from service.core.observation import Arrival
from service.core.state import BanditState
from service.core.statistics.base import Statistic


@dataclass(slots=True)
class Late:
    """As of a round. `delays[i]` counts those that took up to 2^i seconds, and over half that."""

    count: float = 0.0
    total: float = 0.0
    as_of: int = 0
    delays: list[float] = field(default_factory=list)

    def faded(self, weight: float) -> "Late":
        delays = [weight * count for count in self.delays]
        return Late(weight * self.count, weight * self.total, self.as_of, delays)


class Lateness(Statistic):
    """`arms` holds only those with a late reward."""

    name = "lateness"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.arms: dict[int, Late] = {}

    def now(self) -> dict[int, Late]:
        """`arms`, faded to the present round."""
        weight = self.state.weight
        return {arm: late.faded(weight(late.as_of)) for arm, late in self.arms.items()}

    def arrived_together(self, arm: int, arrivals: Sequence[Arrival]) -> None:
        for arrival in arrivals:
            if arrival.kind == "late" and arrival.value is not None:
                self._add(arm, arrival, arrival.value)

    def _add(self, arm: int, arrival: Arrival, score: float) -> None:
        state, known = self.state, self.arms.get(arm) or Late()
        late = self.arms[arm] = known.faded(state.weight(known.as_of))
        weight, late.as_of = state.weight(arrival.round), state.round
        late.count += weight
        late.total += weight * score
        bucket = (max(arrival.at - arrival.decided_at - 1, 0) // 1_000_000).bit_length()
        late.delays += [0.0] * (bucket + 1 - len(late.delays))
        late.delays[bucket] += weight
        self.changed.add(arm)

    def dump(self, part: int) -> Any:
        return list(astuple(self.arms[part]))

    def load(self, part: int, data: Any) -> None:
        self.arms[part] = Late(*data)
