"""How each arm's rewards have been arriving, to spot new ones quickly and to notice silence."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from service.core.observation import Arrival, Observation
from service.core.state import BanditState
from service.core.statistics.base import Statistic

_DELAY_MEMORY = 0.99
_PLAY = attrgetter("play")
_MARKS = -1  # The part that holds them.


@dataclass(slots=True)
class ArmReporting:
    reports: int = 0
    newest_play: int = 0
    usual_delay: float = 0.0  # In the arm's own plays: the longest of late.
    imported: int = 0  # Plays that were never issued, so that no answer is due.
    imported_before_newest: int = 0
    last_import: int = 0  # The play number of the newest imported one.
    imported_failures: int = 0  # Those in a state of the lowest value.
    newest_round: int = 0  # That of `newest_play`, or 0 if an earlier release counted it.

    @property
    def issued_until_newest(self) -> int:
        """The plays issued up to the newest one that was answered."""
        return self.newest_play - self.imported_before_newest


class Reporting(Statistic):
    """Counts what clients sent in time. The write path relies on `newest_play`.

    `marks` are the rounds and times of two decisions, the later at least twice as far in, by which
    the present pace of decisions is known.
    """

    name = "reporting"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.arms = [ArmReporting() for _ in state.arms]
        self.marks = [(0, 0), (0, 0)]

    def arms_added(self) -> None:
        self.arms += [ArmReporting() for _ in self.state.arms[len(self.arms) :]]

    def arrived_together(self, arm: int, arrivals: Sequence[Arrival]) -> None:
        if (last := arrivals[-1]).round > 2 * self.marks[1][0]:
            self.marks = [self.marks[1], (last.round, last.decided_at)]
            self.changed.add(_MARKS)
        if not (answers := [each for each in arrivals if each.kind in ("reported", "skipped")]):
            return
        answers.sort(key=_PLAY)
        known, oldest, newest = self.arms[arm], answers[0], answers[-1]
        known.reports += len(answers)
        if newest.play > known.newest_play:
            known.newest_play, known.newest_round = newest.play, newest.round
            # An import since that play was issued has also raised the arm's count of plays.
            if newest.play > known.last_import:
                known.imported_before_newest = known.imported
        delay = self.state.arms[arm].usage.plays - oldest.play
        if oldest.play < known.last_import:
            delay = max(delay - (known.imported - known.imported_before_newest), 0)
        known.usual_delay = max(known.usual_delay * _DELAY_MEMORY ** len(answers), delay)
        self.changed.add(arm)

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        known, model = self.arms[arm], self.state.model
        known.imported += 1
        known.last_import = observation.play
        if model.rewards:
            lowest = min(model.rewards) if model.sign > 0 else max(model.rewards)
            known.imported_failures += observation.value == lowest
        self.changed.add(arm)

    def dump(self, part: int) -> Any:
        if part == _MARKS:
            return [list(mark) for mark in self.marks]
        known = self.arms[part]
        answers = [known.reports, known.newest_play, known.usual_delay]
        imports = [known.imported, known.imported_before_newest, known.last_import]
        return [*answers, *imports, known.imported_failures, known.newest_round]

    def load(self, part: int, data: Any) -> None:
        if part == _MARKS:
            self.marks = [(round_, at) for round_, at in data]
        else:
            self.arms[part] = ArmReporting(*data)


class Imports(Statistic):
    """The count and the total score of each arm's imported plays, to tell them from live ones."""

    name = "imports"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.arms: dict[int, tuple[int, float]] = {}

    def remember(self, arm: int, observation: Observation, previous_state: int) -> None:
        count, total = self.arms.get(arm, (0, 0.0))
        self.arms[arm] = count + 1, total + observation.value
        self.changed.add(arm)

    def dump(self, part: int) -> Any:
        return list(self.arms[part])

    def load(self, part: int, data: Any) -> None:
        self.arms[part] = data[0], data[1]
