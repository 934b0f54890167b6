"""One reward, and its place among an arm's other rewards."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter
from typing import Literal

from service.core.decision import NOBODY

NO_STATE = -1


@dataclass(slots=True)
class Observation:
    """What one play earned, as a score. `play` counts the arm's own plays, from 1.

    If the play had a subject, `earlier` is how many of that subject's plays of this arm were
    learned before, and their summed score. `excluded` holds the arms that the caller ruled out.
    """

    round: int
    play: int
    state: int
    value: float
    slot: int = 0
    earlier: tuple[int, float] | None = None
    excluded: Set[int] = NOBODY


@dataclass(slots=True)
class Arrival:
    """An answer for one play, at the moment that it comes. A window may delay its learning.

    A play is `reported`, `skipped` or `defaulted` once. A `late` answer follows its default.
    Times are microseconds, and `value` is a score.
    """

    round: int
    play: int
    kind: Literal["reported", "skipped", "defaulted", "late"]
    decided_at: int
    at: int
    value: float | None


Run = Sequence[Observation]
"""Observations of one arm in round order, with none of its others between them."""

Neighbours = tuple[Observation | None, Observation | None]
_ROUND = attrgetter("round")


def links(run: Run, neighbours: Neighbours) -> Iterator[tuple[Observation, Observation]]:
    """The consecutive pairs that a run adds. They replace the pair of its neighbours."""
    return pairwise(filter(None, (neighbours[0], *run, neighbours[1])))


@dataclass(slots=True)
class ObservationOrder:
    """One arm's observations in round order, for placing rewards that arrive out of it."""

    observations: list[Observation] = field(default_factory=list)

    def insert(self, observation: Observation) -> Neighbours:
        """Adds the observation, and returns those on either side."""
        return self.insert_runs([observation])[0][1]

    def insert_runs(self, arriving: Sequence[Observation]) -> list[tuple[Run, Neighbours]]:
        """The same for many, in as few runs as their order allows."""
        runs: list[tuple[Run, Neighbours]] = []
        known, stop = self.observations, 0
        while (start := stop) < len(arriving):
            last = arriving[start].round
            index = end = bisect_left(known, last, key=_ROUND)
            end += index < len(known) and known[index].round == last
            after = known[end] if end < len(known) else None
            limit, stop = after.round if after else math.inf, start + 1
            while stop < len(arriving) and last < (last := arriving[stop].round) < limit:
                stop += 1
            known[index:end] = run = arriving[start:stop]
            runs.append((run, (known[index - 1] if index else None, after)))
        return runs


@dataclass(slots=True)
class ObservedRuns:
    """One arm's runs of consecutive observed plays, each as its first and last observation.

    It places rewards as `ObservationOrder` does, in memory that grows only with the gaps.
    """

    _runs: list[tuple[Observation, Observation]] = field(default_factory=list)

    def insert(self, observation: Observation) -> Neighbours:
        runs, play = self._runs, observation.play
        start = stop = bisect_left(runs, play, key=lambda run: run[1].play)
        before = runs[start - 1][1] if start else None
        after = runs[stop][0] if stop < len(runs) else None
        if after is not None and after.play <= play:
            raise ValueError("this play has been rewarded already")
        first = last = observation
        if before is not None and before.play == play - 1:
            start, first = start - 1, runs[start - 1][0]
        if after is not None and after.play == play + 1:
            stop, last = stop + 1, runs[stop][1]
        runs[start:stop] = [(first, last)]
        return before, after
