"""What the restless policy needs to know about when an arm's rewards came.

An arm's recency is a flat array that depends on its observations but not on their order of
arrival. It holds:

- the landmark: the round in which a weight is 1, when old evidence fades;
- the rounds, and then the values, of a few recent observations;
- for each class of gap, sums over the pairs (x, y) of consecutive observations that many rounds
  apart: the four transition counts if there are two states, and else n, Σx, Σy, Σx², Σxy and Σy²;
- with 3 to 8 states, the transition counts of the pairs that are more than one round apart.

Pairs of states one round apart are left out. They are the rest of the arm's transitions, which
also counts imported history among them.
"""

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

import numpy as np

from service.core.arm import zeros
from service.core.observation import NO_STATE, Neighbours, Observation, Run, links
from service.core.state import BanditState
from service.core.statistics.base import Figures, Statistic

LONGEST_GAPS = (1, 2, 4, 8, 16, 32, 64, 256, 1024)
"""The longest gap of each class but the last, which has no end."""
GAP_CLASSES = len(LONGEST_GAPS) + 1
MOMENTS = 6
MOST_TRACED_STATES = 8

_RECENT = 8
_ROUNDS = 1
_VALUES = _ROUNDS + _RECENT
_SUMS = _VALUES + _RECENT
_TWO_STATE_LENGTH = _SUMS + 4 * GAP_CLASSES
_TRANSITIONS = _SUMS + MOMENTS * GAP_CLASSES
_HALF_LIVES_PER_LANDMARK = 16


class Recency(Statistic):
    name = "recency"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.arms: list[array[float]] = []
        self.arms_added()

    def arms_added(self) -> None:
        states = len(self.state.model.rewards)
        self.arms += [empty_recency(states) for _ in self.state.arms[len(self.arms) :]]

    def learn_run(self, arm: int, run: Run, neighbours: Neighbours) -> None:
        record_recency(self.arms[arm], run, neighbours, self.state.half_life)
        self.changed.add(arm)

    def dump(self, part: int) -> Any:
        return self.arms[part].tolist()

    def load(self, part: int, data: Any) -> None:
        self.arms[part] = array("d", data)

    def figures(self) -> Figures:
        # Sums are weighted as of now: from the landmark they are up to 2¹⁶ times as large, and
        # so is the rounding error that a pair leaves behind when it is taken back.
        state, figures = self.state, {}
        for position, recency in enumerate(self.arms):
            figures[f"arm {position}: recent rewards"] = recency[_ROUNDS:_SUMS].tolist()
            sums = pair_sums(recency, state.round, state.half_life)
            figures[f"arm {position}: recency"] = sums.tolist()
        return figures


def empty_recency(states: int) -> "array[float]":
    if states == 2:
        return zeros(_TWO_STATE_LENGTH)
    return zeros(_TRANSITIONS + (states * states if states <= MOST_TRACED_STATES else 0))


def record_recency(
    recency: "array[float]", run: Run, neighbours: Neighbours, half_life: float | None
) -> None:
    """Adds a run that falls between two other observations, with the same result in any order."""
    before, after = neighbours
    for observation in run:
        slot = observation.play % _RECENT
        if after is None or observation.round > recency[_ROUNDS + slot]:
            recency[_ROUNDS + slot] = observation.round
            recency[_VALUES + slot] = observation.value
    if half_life is not None:
        _move_landmark(recency, run[-1].round, half_life)
    _count_pairs(recency, links(run, neighbours), 1.0, half_life)
    if before is not None and after is not None:
        _count_pairs(recency, [(before, after)], -1.0, half_life)


def recent_observations(recency: "array[float]") -> list[tuple[float, float]]:
    """Rounds and values, oldest first. The newest observation is always among them."""
    slots = sorted(zip(recency[_ROUNDS:_VALUES], recency[_VALUES:_SUMS], strict=True))
    return slots if slots[0][0] else [slot for slot in slots if slot[0]]


def pair_sums(recency: "array[float]", as_of: int, half_life: float | None) -> "array[float]":
    """The sums over pairs and any transition counts after them, weighted as in round `as_of`."""
    sums = recency[_SUMS:]
    if half_life is not None:
        np.frombuffer(sums)[:] *= math.exp2((recency[0] - as_of) / half_life)
    return sums


def _move_landmark(recency: "array[float]", round_: int, half_life: float) -> None:
    """Weights grow from the landmark, so that most observations leave the other sums alone."""
    spacing = _HALF_LIVES_PER_LANDMARK * half_life // 1
    if round_ - recency[0] >= spacing:
        landmark = round_ - round_ % spacing
        np.frombuffer(recency)[_SUMS:] *= math.exp2((recency[0] - landmark) / half_life)
        recency[0] = landmark


def _count_pairs(
    recency: "array[float]",
    pairs: Iterable[tuple[Observation, Observation]],
    sign: float,
    half_life: float | None,
) -> None:
    length, weight = len(recency), sign
    for earlier, later in pairs:
        gap = later.round - earlier.round
        if gap == 1 and later.state != NO_STATE:
            continue
        if half_life is not None:
            weight = sign * math.exp2((later.round - recency[0]) / half_life)
        gap_class = bisect_left(LONGEST_GAPS, gap)
        if length == _TWO_STATE_LENGTH:
            recency[_SUMS + 4 * gap_class + 2 * earlier.state + later.state] += weight
            continue
        at, x, y = _SUMS + MOMENTS * gap_class, earlier.value, later.value
        for offset, moment in enumerate((1.0, x, y, x * x, x * y, y * y)):
            recency[at + offset] += weight * moment
        if length > _TRANSITIONS:
            states = math.isqrt(length - _TRANSITIONS)
            recency[_TRANSITIONS + states * earlier.state + later.state] += weight
