"""What an experiment with a reward window keeps about the windows that are still open."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from service.core.observation import Observation
from service.core.state import BanditState
from service.core.statistics.base import Figures, Statistic
from service.experiments.windows import Windows

_OBSERVATION_FIELDS = ("round", "play", "state", "value")


class WindowNeighbours(Statistic):
    """The observations that are next to an open window, by arm.

    A reward that is learned out of order needs its arm's observations on either side. The log
    cannot give those: a default has no row, and a row may not have been learned yet. This stays
    empty while windows close in round order and nothing is learned before they do.
    """

    name = "window-neighbours"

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
        self.arms.pop(arm, None)
        if kept:
            self.arms[arm] = kept
        self.changed.add(arm)

    def dump(self, part: int) -> Any:
        kept = self.arms.get(part, ())
        return [
            {name: getattr(seen, name) for name in _OBSERVATION_FIELDS} for seen in kept
        ] or None

    def load(self, part: int, data: Any) -> None:
        if data is None:
            self.arms.pop(part, None)
        else:
            self.arms[part] = [Observation(**fields) for fields in data]

    def convert(self, earlier: Mapping[str, tuple[int, Mapping[int, Any]]]) -> bool:
        _, parts = earlier.get("edges", (0, {}))
        self.arms = {arm: [Observation(*fields) for fields in kept] for arm, kept in parts.items()}
        self.changed.update(parts)
        return True


@dataclass(slots=True)
class _Unlearned:
    plays: int = 0
    score: float = 0.0


class OpenRewards(Statistic):
    """What each arm has earned in windows that are still open, and so has not yet learned."""

    name = "open-rewards"

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self._arms: defaultdict[int, _Unlearned] = defaultdict(_Unlearned)

    def change(self, arm: int, before: float | None, after: float | None) -> None:
        """One play's score has changed. It is None before a reward, and once that is learned."""
        known = self._arms[arm]
        known.plays += (after is not None) - (before is not None)
        known.score = known.score - (before or 0.0) + (after or 0.0) if known.plays else 0.0
        self.changed.add(arm)

    def total(self, arm: int) -> float:
        """In the user's units."""
        return self.state.model.sign * self._arms.get(arm, _Unlearned()).score + 0.0

    def dump(self, part: int) -> Any:
        known = self._arms[part]
        return {"plays": known.plays, "score": known.score}

    def load(self, part: int, data: Any) -> None:
        self._arms[part] = _Unlearned(**data)

    def figures(self) -> Figures:
        return {
            f"arm {arm}: rewards in open windows": [known.plays, known.score]
            for arm, known in self._arms.items()
            if known.plays
        }


WINDOW_STATISTICS = (WindowNeighbours, OpenRewards)
