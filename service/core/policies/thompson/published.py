"""`thompson` with exact propensities: it draws from stored weights, refreshed on a schedule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from service.core.allocation import Allocation
from service.core.decision import Decision
from service.core.policies.base import Request, Slate
from service.core.policies.draws import Draws, uniform
from service.core.policies.thompson.slots import heaviest_first
from service.core.policies.thompson.weights import thompson_weights
from service.core.state import BanditState, Changes
from service.core.statistics.base import Statistic

_STREAM = 3
# New weights are due when rounds and rewards together have grown by a share, or by the most gap.
_GROWTH, _MOST_GAP = 1 / 32, 256
# No arm's chance is below this share of an even split: c/√t, and in the end a fixed one.
_EARLY_FLOOR, _LAST_FLOOR = 0.25, 0.005


@dataclass(frozen=True)
class Snapshot:
    """`order` lists every arm, best first, and `slots` the slots, heaviest first."""

    weights: list[float]
    order: list[int]
    slots: list[int]
    floor: float
    active_arms: int
    due_at: float


class Weights(Statistic):
    """New weights are made after the decision that finds them due, and stored for every replica."""

    name = "thompson-weights"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.seed = state.seed
        self._latest: Snapshot | None = None

    def current(self) -> Snapshot:
        """The stored weights, unless they are of other arms."""
        return self._of_these_arms() or self._take()

    def served(self, decision: Decision) -> None:
        latest = self._of_these_arms()
        if latest is None or self._progress() >= latest.due_at:
            self._latest = self._take()
            self.changed.add(0)

    def dump(self, part: int) -> Any:
        return self._latest and list(vars(self._latest).values())

    def load(self, part: int, data: Any) -> None:
        self._latest = data and Snapshot(*data)

    def _of_these_arms(self) -> Snapshot | None:
        latest, state = self._latest, self.state
        if latest and (len(latest.weights), latest.active_arms) == (
            len(state.arms),
            state.active_arms,
        ):
            return latest
        return None

    def _progress(self) -> float:
        return self.state.round + self.state.observations / self.state.plays

    def _take(self) -> Snapshot:
        state, progress = self.state, self._progress()
        weights, order = thompson_weights(state, self.seed)
        order += [position for position, arm in enumerate(state.arms) if not arm.usage.active]
        held = min(progress, 2 * max(state.clock(), _MOST_GAP))  # Less, where evidence fades.
        gap = min(held * _GROWTH, max(_MOST_GAP, len(weights) / 2))
        floor = max(_EARLY_FLOOR / math.sqrt(state.round + 1), _LAST_FLOOR)
        due_at = progress + max(gap, len(weights) / 16)
        return Snapshot(weights, order, heaviest_first(state), floor, state.active_arms, due_at)


class Published:
    """Draws slates from the stored weights, after exclusions and shares."""

    def __init__(self, seed: int) -> None:
        self._draws = Draws(seed, uniform, _STREAM)
        self._changes = Changes()
        self._retired: set[int] = set()
        self._cached: tuple[Snapshot, object, Allocation] | None = None

    def select(self, request: Request) -> Slate:
        allocation, slots = self._allocation(request)
        by_weight = allocation.draw(*self._draws.at(request.round, 2).tolist())
        arms = [arm for _, arm in sorted(zip(slots, by_weight, strict=True))]
        return Slate(arms, propensities=_propensities(allocation, slots, arms))

    def propensities(self, request: Request, arms: Sequence[int]) -> list[float]:
        return _propensities(*self._allocation(request), arms)

    def _allocation(self, request: Request) -> tuple[Allocation, list[int]]:
        state, snapshot = request.state, request.state.statistic(Weights).current()
        for position in self._changes.take(state):
            if state.arms[position].usage.active:
                self._retired.discard(position)
            else:
                self._retired.add(position)
        unavailable = self._retired | request.excluded
        cached, limits = self._cached, (unavailable, state.shares)
        if cached is None or cached[0] is not snapshot or cached[1] != limits:
            least, most = state.shares or (0.0, 1.0)
            floor = snapshot.floor * state.plays / (len(state.arms) - len(unavailable))
            allocation = Allocation(
                snapshot.weights,
                state.plays,
                excluded=unavailable,
                shares=(max(least, floor), most),
                order=snapshot.order,
                mixing=2 * snapshot.floor,
            )
            self._cached = cached = snapshot, limits, allocation
        return cached[2], snapshot.slots


def _propensities(allocation: Allocation, slots: list[int], arms: Sequence[int]) -> list[float]:
    return [allocation.propensity(arm, slots.index(slot)) for slot, arm in enumerate(arms)]
