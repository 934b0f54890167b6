"""A log of the states that arms were seen in."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from service.core.families.base import Floats
from service.lab.errors import BadInput
from service.lab.logs.levels import choose_levels
from service.lab.logs.plays import DEFAULT_LAYOUT, Indices, Layout

__all__ = ["DEFAULT_LAYOUT", "Indices", "Layout", "Log"]


@dataclass(frozen=True, slots=True)
class Log:
    """Arms as first seen, and states by rising reward.

    `sequences` holds, for each arm, its runs of adjacent plays as indices into `states`.
    `gaps` counts the cells that had no value. `served` says that a policy chose the plays.
    A log grouped into levels has their bounds in `up_to`, and the log as read in `measured`.
    `rows` has, for each arm, the row of `Plays` that each step of its chain came from.
    """

    path: Path
    arms: list[str]
    states: list[str]
    rewards: list[float]
    sequences: list[list[Indices]]
    warnings: list[str] = field(default_factory=list)
    gaps: int = 0
    served: bool = False
    up_to: list[float] = field(default_factory=list)
    measured: "Log | None" = None
    rows: list[Indices] = field(default_factory=list)

    def chain(self, arm: int) -> Indices:
        """All of an arm's states in time order."""
        return np.concatenate(self.sequences[arm])

    def visits(self) -> Floats:
        """How often each state was seen."""
        plays = np.concatenate(list(map(self.chain, range(len(self.arms)))))
        return np.bincount(plays, minlength=len(self.states)).astype(float)

    def means(self) -> list[float]:
        """Each arm's mean reward."""
        rewards = np.array(self.rewards)
        return [float(rewards[self.chain(arm)].mean()) for arm in range(len(self.arms))]

    def grouped(self, count: int) -> "Log":
        """The log with its rewards grouped into `count` levels, or fewer if it has fewer."""
        rewards = np.array(self.rewards)
        values, value_of_state = np.unique(rewards, return_inverse=True)
        if len(values) < 2:
            raise BadInput(f"{self.path}: every value is {values[0]:g}, so there are no levels")
        counts = np.bincount(value_of_state, self.visits()).astype(float)
        levels = choose_levels(values, counts, count)
        level_of_state = levels.of(rewards)
        fewer = f"{self.path}: there are only {len(values)} different values, and so as many levels"
        return replace(
            self,
            states=levels.names,
            rewards=levels.means,
            sequences=[[level_of_state[run] for run in runs] for runs in self.sequences],
            warnings=self.warnings + [fewer] * (len(values) < count),
            up_to=levels.up_to,
            measured=self,
        )
