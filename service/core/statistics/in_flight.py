"""The plays that have been served and not yet answered: each arm's load."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from service.core.decision import Decision
from service.core.families.base import Floats
from service.core.observation import Arrival
from service.core.state import BanditState
from service.core.statistics.base import Statistic

LEAST_PATIENCE_ROUNDS = 1_000
LEAST_PATIENCE_MICROSECONDS = 60_000_000

_PATIENCE_PER_WAIT = 2
_KEPT_OF_LONGEST_WAIT = 0.999
_MERGE_EVERY = 16
_AGE_PER_SPAN = 3
_FIRST = attrgetter("first")


@dataclass(slots=True)
class _Cohort:
    """The unanswered ones among an arm's plays from number `first` up to the next cohort's."""

    first: int
    count: int
    round: int  # The mean.
    load: int  # The mean number of plays that were in flight before each.
    due_at: int
    due_round: int  # 0 with a window, whose deadline alone counts.

    def absorb(self, later: "_Cohort") -> None:
        self.count += later.count
        share = later.count / self.count
        self.round += round(share * (later.round - self.round))
        self.load += round(share * (later.load - self.load))
        self.due_at, self.due_round = later.due_at, later.due_round


@dataclass(slots=True)
class _Flights:
    """One arm's cohorts, oldest first, and the longest that its answers have taken of late."""

    longest_rounds: float = 0.0
    longest_microseconds: float = 0.0
    cohorts: list[_Cohort] = field(default_factory=list)


class InFlight(Statistic):
    """Counts each arm's unanswered plays exactly, in space that grows as their logarithm.

    A play that is never answered is given up at its window's deadline. Without a window it is
    given up after a minute or 1,000 rounds, or twice the arm's longest recent wait if that is
    more. Old plays are kept in cohorts, which are given up together with their newest play.
    """

    name = "in_flight"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.loads: list[int] = []
        """By arm. A play that was given up stays in it until `served` next visits the arm."""
        self.load_met: int | None = None
        """The load that the play which arrived last had met, unless it had been given up."""
        self._flights: list[_Flights] = []
        self._total = 0
        self.arms_added()

    def count(self, arm: int, now: int) -> int:
        """The arm's plays that are neither answered nor given up."""
        cohorts = self._flights[arm].cohorts
        return self.loads[arm] - sum(each.count for each in cohorts[: self._overdue(cohorts, now)])

    def full(self, limits: float | Floats, now: int) -> list[int]:
        """The arms whose count has reached the limit: one for all, or an array with one each."""
        found = np.flatnonzero(self._load_array >= limits).tolist()
        if not found:
            return []
        each = np.broadcast_to(limits, len(self.loads))
        return [arm for arm in found if self.count(arm, now) >= each[arm]]

    def frees_at(self, arms: Iterable[int]) -> int | None:
        """When the first play of those arms is given up, unless an answer comes sooner."""
        oldest = (self._flights[arm].cohorts[:1] for arm in arms)
        return min((cohort.due_at for cohorts in oldest for cohort in cohorts), default=None)

    def served_after(self, arm: int, play: int) -> tuple[int, int]:
        """How many later plays of the arm are in flight, and the sum of their rounds."""
        count = rounds = 0
        for cohort in reversed(self._flights[arm].cohorts):
            if cohort.first <= play:
                break
            count += cohort.count
            rounds += cohort.count * cohort.round
        return count, rounds

    def served(self, decision: Decision) -> None:
        round_, now, due_at, due_round = decision.round, decision.at, decision.deadline, 0
        self._give_up(round_ % len(self.loads), now)  # In turn, for arms that nobody plays.
        for arm, play in zip(decision.arms, decision.play_numbers, strict=True):
            self._give_up(arm, now)
            flights = self._flights[arm]
            if due_at is None or due_round:
                due_at = now + _patience(flights.longest_microseconds, LEAST_PATIENCE_MICROSECONDS)
                due_round = round_ + _patience(flights.longest_rounds, LEAST_PATIENCE_ROUNDS)
            flights.cohorts.append(_Cohort(play, 1, round_, self.loads[arm], due_at, due_round))
            self._add(arm, 1)
            if not play % _MERGE_EVERY and len(flights.cohorts) > _MERGE_EVERY:
                flights.cohorts = _merged(flights.cohorts, play)

    def arrived(self, arm: int, arrival: Arrival) -> None:
        self.load_met = None
        if arrival.kind == "late":  # Its default has ended it.
            return
        flights = self._flights[arm]
        flights.longest_rounds = _longest(
            flights.longest_rounds, self.state.round - arrival.round, LEAST_PATIENCE_ROUNDS
        )
        flights.longest_microseconds = _longest(
            flights.longest_microseconds,
            arrival.at - arrival.decided_at,
            LEAST_PATIENCE_MICROSECONDS,
        )
        index = bisect_right(flights.cohorts, arrival.play, key=_FIRST) - 1
        if index < 0:
            self.changed.add(arm)
            return
        cohort = flights.cohorts[index]
        self.load_met = cohort.load
        cohort.count -= 1
        if not cohort.count:
            del flights.cohorts[index]
        self._add(arm, -1)

    def arms_added(self) -> None:
        added = range(len(self.state.arms) - len(self.loads))
        self._flights += [_Flights() for _ in added]
        self.loads += [0 for _ in added]
        self._load_array = np.array(self.loads, dtype=float)

    def dump(self, part: int) -> Any:
        flights = self._flights[part]
        rows = [[c.first, c.count, c.round, c.load, c.due_at, c.due_round] for c in flights.cohorts]
        return [flights.longest_rounds, flights.longest_microseconds, rows]

    def load(self, part: int, data: Any) -> None:
        rounds, microseconds, rows = data
        cohorts = [_Cohort(*row) for row in rows]
        self._flights[part] = _Flights(rounds, microseconds, cohorts)
        count = sum(cohort.count for cohort in cohorts)
        self._total += count - self.loads[part]
        self._load_array[part] = self.loads[part] = count
        self.state.journal.mark(part)

    def _add(self, arm: int, count: int) -> None:
        self._total += count
        self._load_array[arm] = self.loads[arm] = self.loads[arm] + count
        self.changed.add(arm)

    def _overdue(self, cohorts: list[_Cohort], now: int) -> int:
        """How many of the oldest cohorts are given up."""
        # Rounds that are still in flight do not count, or a large batch would outdate itself.
        settled = self.state.round - self._total // self.state.plays
        for index, cohort in enumerate(cohorts):
            if now <= cohort.due_at and not 0 < cohort.due_round < settled:
                return index
        return len(cohorts)

    def _give_up(self, arm: int, now: int) -> None:
        cohorts = self._flights[arm].cohorts
        if cohorts and (overdue := self._overdue(cohorts, now)):
            self._add(arm, -sum(cohort.count for cohort in cohorts[:overdue]))
            del cohorts[:overdue]
            self.state.journal.mark(arm)


def _patience(longest: float, least: int) -> int:
    patience = _PATIENCE_PER_WAIT * longest
    return int(patience) if patience > least else least


def _longest(longest: float, wait: int, least_patience: int) -> float:
    """Fades with each answer. One answer from long ago raises it only by a step."""
    if wait <= longest:
        return longest * _KEPT_OF_LONGEST_WAIT
    return float(min(wait, 2 * _patience(longest, least_patience)))


def _merged(cohorts: list[_Cohort], newest_play: int) -> list[_Cohort]:
    """Joins neighbours as long as they span few plays for their age."""
    merged = cohorts[:1]
    for cohort, following in pairwise(cohorts[1:]):
        if (following.first - merged[-1].first) * _AGE_PER_SPAN <= newest_play - following.first:
            merged[-1].absorb(cohort)
        else:
            merged.append(cohort)
    return [*merged, cohorts[-1]]
