"""How widely each arm's rewards vary, and whether its latest plays were all poor or unanswered."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from service.core.observation import Neighbours, Observation
from service.core.state import BanditState
from service.core.statistics.base import Figures, Statistic

_POOR_SHARE_OF_MEAN = 0.1
_POOR_DEVIATIONS = 3.0
_LEAST_TO_JUDGE = 5
_LEAST_RUN = 3
_CHANCE_OF_RUN = 1e-4
_PRIOR_RUNS = 2
_SPANS_TO_HALVE = 4
_LONG_RUN = 20  # Of poor rewards or of silent plays.
_KEPT_OF_LONGEST_WAIT = 0.999


@dataclass(slots=True)
class Slump:
    """Sums over all of an arm's rewards, and over the run of poor ones that it ends with."""

    count: int = 0
    mean: float = 0.0
    scatter: float = 0.0  # The summed squared distance from the mean.
    poor: int = 0
    repeats: int = 0  # Poor rewards that followed a poor one, in runs that have ended.
    poor_below: float = 0.0  # Stays as it was while a run lasts.
    run: int = 0
    run_total: float = 0.0
    first_round: int = 0
    last_round: int = 0
    longest_wait: float = 0.0  # In rounds, for one of its recent rewards.

    def trust(self, round_: int) -> float:
        """From 0 to 1, how far the run says what the arm gives in that round.

        It is 0 unless the run is too long for chance, given the arm's earlier runs.
        A slump is expected to last in proportion to how long it has lasted.
        """
        if self.run < _LEAST_RUN:
            return 0.0
        poor = self.poor - self.run
        starts = (poor + 1) / (self.count - self.run + 2)
        goes_on = (self.repeats + _PRIOR_RUNS * starts) / (poor + _PRIOR_RUNS)
        if starts * max(starts, goes_on) ** (self.run - 1) > _CHANCE_OF_RUN:
            return 0.0
        span = _SPANS_TO_HALVE * (self.last_round - self.first_round + 1)
        return span / (span + round_ - self.last_round)

    def is_down(self, round_: int) -> bool:
        """A short run is forgiven in time. A long one counts until a good reward ends it."""
        trust = self.trust(round_)
        return trust >= 0.5 or (trust > 0 and self.run >= _LONG_RUN)

    def add(self, value: float) -> None:
        self.count += 1
        distance = value - self.mean
        self.mean += distance / self.count
        self.scatter += distance * (value - self.mean)


_FIELDS = attrgetter(*Slump.__slots__)


class Slumps(Statistic):
    """A reward is poor if it is near the worst there is or, without one, far below the mean."""

    name = "slumps"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self._worst = state.model.score_range[0]
        self.arms = [Slump() for _ in state.arms]

    def arms_added(self) -> None:
        self.arms += [Slump() for _ in self.state.arms[len(self.arms) :]]

    def learn(self, arm: int, observation: Observation, neighbours: Neighbours) -> None:
        slump, value, round_ = self.arms[arm], observation.value, observation.round
        if not slump.run:
            slump.poor_below = self._poor_below(slump)
        poor = slump.count >= _LEAST_TO_JUDGE and value < slump.poor_below
        slump.poor += poor or value == self._worst
        slump.add(value)
        slump.longest_wait = max(
            _KEPT_OF_LONGEST_WAIT * slump.longest_wait, self.state.round - round_
        )
        self.changed.add(arm)
        if round_ < (slump.first_round if slump.run else slump.last_round):
            return
        slump.last_round = max(slump.last_round, round_)
        if not poor:
            slump.repeats += max(slump.run - 1, 0)
            slump.run, slump.run_total = 0, 0.0
            return
        if not slump.run:
            slump.first_round = round_
        slump.run += 1
        slump.run_total += value

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        slump, value = self.arms[arm], observation.value
        slump.poor += value < self._poor_below(slump) or value == self._worst
        slump.add(value)
        self.changed.add(arm)

    def silent(self, pending: Mapping[int, int]) -> dict[int, bool]:
        """Of arms with those pending plays, the ones with too many overdue for loss to explain.

        Each is mapped to whether other arms have answered plays made since.
        """
        state, found = self.state, {}
        for position, count in pending.items():
            overdue = -2 * self.arms[position].longest_wait
            arm = state.arms[position]
            if count + overdue < _LONG_RUN or not (latest := arm.evidence.latest):
                continue
            unanswered = min(arm.usage.plays - latest.play, count)
            lost_share = (arm.pending - unanswered + 1) / (latest.play + 2)
            enough = max(_LONG_RUN, math.log(_CHANCE_OF_RUN) / math.log(min(lost_share, 0.999)))
            if unanswered + overdue >= enough:
                unheard_rounds = state.round - max(slump.last_round for slump in self.arms)
                found[position] = unanswered - unheard_rounds + overdue >= enough
        return found

    def dump(self, part: int) -> Any:
        return list(_FIELDS(self.arms[part]))

    def load(self, part: int, data: Any) -> None:
        self.arms[part] = Slump(*data)

    def figures(self) -> Figures:
        return {f"arm {arm}: rewards seen": [slump.count] for arm, slump in enumerate(self.arms)}

    def _poor_below(self, slump: Slump) -> float:
        if self._worst > -math.inf:
            return self._worst + _POOR_SHARE_OF_MEAN * (slump.mean - self._worst)
        return slump.mean - _POOR_DEVIATIONS * math.sqrt(abs(slump.scatter) / (slump.count or 1))
