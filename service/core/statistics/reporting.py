"""How each arm's rewards have been arriving, to spot new ones quickly and to notice silence."""

from dataclasses import dataclass
from typing import Any

from service.core.observation import Arrival
from service.core.state import BanditState
from service.core.statistics.base import Statistic

_DELAY_MEMORY = 0.99


@dataclass(slots=True)
class ArmReporting:
    reports: int = 0
    newest_play: int = 0
    usual_delay: float = 0.0  # In the arm's own plays: the longest of late.


class Reporting(Statistic):
    """Counts what clients sent in time. The write path relies on `newest_play`."""

    name = "reporting"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.arms = [ArmReporting() for _ in state.arms]

    def arms_added(self) -> None:
        self.arms += [ArmReporting() for _ in self.state.arms[len(self.arms) :]]

    def arrived(self, arm: int, arrival: Arrival) -> None:
        if arrival.kind in ("reported", "skipped"):
            known, delay = self.arms[arm], self.state.arms[arm].usage.plays - arrival.play
            known.reports += 1
            known.newest_play = max(known.newest_play, arrival.play)
            known.usual_delay = max(known.usual_delay * _DELAY_MEMORY, delay)
            self.changed.add(arm)

    def dump(self, part: int) -> Any:
        known = self.arms[part]
        return [known.reports, known.newest_play, known.usual_delay]

    def load(self, part: int, data: Any) -> None:
        self.arms[part] = ArmReporting(*data)
