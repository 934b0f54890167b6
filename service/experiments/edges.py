"""Observations that border on open windows.

A reward that is learned out of order needs its arm's observations on either side. The log has
those that were reported, but a default has no row, and a plain window learns rows only later.
"""

from typing import Any

from service.core.observation import Observation
from service.core.state import BanditState
from service.core.statistics.base import Statistic
from service.experiments.windows import Windows


class Edges(Statistic):
    """It stays empty while windows close in round order and nothing is learned before they do."""

    name = "edges"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self.arms: dict[int, list[Observation]] = {}

    def keep(self, arm: int, known: list[Observation], windows: Windows, *, newest: bool) -> None:
        """Of an arm's observations in round order, keeps those next to an open round."""
        rounds = [0, *(seen.round for seen in known), self.state.round + 1]
        kept = [
            seen
            for seen, before, after in zip(known, rounds, rounds[2:], strict=False)
            if (newest and seen is known[-1]) or windows.any_open(before + 1, after - 1)
        ]
        self.load(arm, None)
        if kept:
            self.arms[arm] = kept
        self.changed.add(arm)

    def dump(self, part: int) -> Any:
        return [[o.round, o.play, o.state, o.value] for o in self.arms.get(part, ())] or None

    def load(self, part: int, data: Any) -> None:
        if data is None:
            self.arms.pop(part, None)
        else:
            self.arms[part] = [Observation(*fields) for fields in data]
