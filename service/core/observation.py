"""One reward, and its place among an arm's other rewards."""

from bisect import bisect_left
from dataclasses import dataclass, field
from operator import attrgetter

NO_STATE = -1


@dataclass(slots=True)
class Observation:
    """What one play earned. `play` counts the arm's own plays, from 1."""

    round: int
    play: int
    state: int
    value: float


Neighbours = tuple[Observation | None, Observation | None]
_ROUND = attrgetter("round")


@dataclass(slots=True)
class ObservationOrder:
    """One arm's observations in round order, for placing rewards that arrive out of it."""

    _observations: list[Observation] = field(default_factory=list)

    def insert(self, observation: Observation) -> Neighbours:
        """Adds the observation unless its round is known, and returns those on either side."""
        known = self._observations
        if known and known[-1].round < observation.round:
            known.append(observation)
            return known[-2], None
        index = bisect_left(known, observation.round, key=_ROUND)
        if index == len(known) or known[index].round != observation.round:
            known.insert(index, observation)
        before = known[index - 1] if index else None
        after = known[index + 1] if index + 1 < len(known) else None
        return before, after
