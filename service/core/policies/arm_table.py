"""The arms' statistics as arrays, for policies that score every arm in every round."""

from collections.abc import Set

import numpy as np

from service.core.families.base import Floats
from service.core.state import BanditState, Changes

# Evidence that has faded to nothing still leaves something to divide by.
_LEAST_WEIGHT = 1e-100
_MOST_ARMS_TO_SORT = 128


class ArmTable:
    """A copy of the bandit's statistics, by arm position. Call `refresh` once in each choice.

    `means` are the sample means, `observations` their effective counts, and `weights` what each
    arm's `evidence.weighted` counts for now (None without forgetting). An arm that is
    retired or has no observation is `closed`: it holds a placeholder of no weight, and `best`
    never picks it. `awaited` counts the pending plays of each arm in `waiting`. Those before the
    arm's newest reward are left out, since they may be lost. With `fresh`, all that an arm showed
    before a leader changed counts as one observation.
    """

    def __init__(self, *, fresh: bool = False) -> None:
        self._fresh = fresh
        self._changes = Changes()
        self._resize(0)

    def _resize(self, arms: int) -> None:
        self.means: Floats = np.ones(arms)
        self._counts: Floats = np.ones(arms)
        self._as_of: Floats = np.zeros(arms)
        self._plays: Floats = np.zeros(arms)
        self.events: Floats = np.zeros(arms)  # Plays and observations, none of them faded.
        self._ones: Floats = np.ones(arms)
        self.closed: set[int] = set()
        self.open: Floats = np.ones(arms)  # 0 for the closed.
        self.awaited: Floats = np.zeros(arms)
        self.waiting: dict[int, int] = {}
        self.observations = self._counts
        self.weights: Floats | None = None

    def refresh(self, state: BanditState) -> None:
        arms, half_life = state.arms, state.half_life
        if len(arms) != len(self.means):
            self._resize(len(arms))
        for position in self._changes.take(state):
            arm = arms[position]
            tally, latest = arm.evidence.weighted, arm.evidence.latest
            self._plays[position] = plays = arm.usage.plays
            self.events[position] = plays + arm.evidence.lifetime.count
            awaited = plays - latest.play if latest else plays
            if awaited > 0 and (awaited := min(awaited, arm.pending)) > 0:
                self.awaited[position] = self.waiting[position] = awaited
            elif self.waiting.pop(position, None):
                self.awaited[position] = 0.0
            if arm.usage.active and tally.count:
                self.means[position] = tally.mean
                self._counts[position] = tally.count
                if self._fresh and position < len(state.stale):
                    self._leave_out_stale(state, position)
                if position in self.closed:
                    self.closed.remove(position)
                    self.open[position] = 1.0
            elif position not in self.closed:
                self.means[position] = (state.model.rewards or (1.0,))[0]
                self._counts[position] = _LEAST_WEIGHT
                self.closed.add(position)
                self.open[position] = 0.0
            if half_life is not None:
                self._as_of[position] = tally.as_of
        if half_life is not None:
            weights = np.exp2((self._as_of - state.round) / half_life)
            self.weights = np.maximum(weights, _LEAST_WEIGHT)
            self.observations = self._counts * self.weights

    def _leave_out_stale(self, state: BanditState, position: int) -> None:
        tally, (count, total, as_of) = state.arms[position].evidence.weighted, state.stale[position]
        weight = state.decay.weight(as_of, tally.as_of)
        if count * weight > 1:
            dropped = weight - 1 / count
            self._counts[position] = left = tally.count - dropped * count
            self.means[position] = (tally.total - dropped * total) / left

    def total(self, values: Floats | None = None) -> float:
        """The sum of one value an arm over all effective observations, or else their number."""
        return float(self.observations.dot(self._ones if values is None else values))

    def best(self, scores: Floats, count: int, excluded: Set[int]) -> list[int]:
        """The active, observed arms with the highest scores. Of equals, the least played."""
        if count == 1 and not excluded and not self.closed:
            first = int(scores.argmax())
            last = len(scores) - 1 - int(scores[::-1].argmax())
            if first == last:
                return [first]
        ranks = -scores
        if excluded or self.closed:
            ranks[[*excluded, *self.closed]] = np.nan  # Sorts after every number.
        if len(ranks) <= _MOST_ARMS_TO_SORT:
            order = np.lexsort((self._plays, ranks))
        else:
            shortlist = np.flatnonzero(ranks <= np.partition(ranks, count - 1)[count - 1])
            order = shortlist[np.lexsort((self._plays[shortlist], ranks[shortlist]))]
        chosen: list[int] = order[:count].tolist()
        return chosen
