"""One round: what was asked, what was served, and why."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Literal

NOBODY: Set[int] = frozenset()

Feature = float | str | bool | Sequence[float] | None
Context = Mapping[str, Feature]
"""What is known of a visitor or an arm, by name."""

Source = Literal["policy", "warm-up", "new-arm", "share", "holdout", "promise", "frozen", "local"]
"""Why a decision got its arms."""

OUTSIDE_TURNS: Set[Source] = frozenset(("holdout", "promise", "frozen", "local"))
"""Decisions from these sources pass the policy by, and use up no challenger's turn."""


@dataclass(slots=True)
class Slate:
    """Arms by slot, best first.

    `explored` is the challenger if it displaced a leader. `propensities`, where known, gives for
    each slot the probability with which that arm was put there. `version` names the model or the
    weights that they were drawn from.
    """

    arms: list[int]
    explored: int | None = None
    propensities: list[float] | None = None
    source: Source = "policy"
    version: int | None = None


@dataclass(slots=True)
class Decision:
    """A slate that was served. `play_numbers` says, by slot, which of that arm's plays this is.

    Times are microseconds, and `at` is 0 where the caller keeps none.
    """

    round: int
    arms: list[int]
    play_numbers: list[int]
    challenger: int | None
    explored: int | None
    source: Source = "policy"
    propensities: list[float] | None = None
    version: int | None = None
    excluded: Set[int] = NOBODY
    at: int = 0
    deadline: int | None = None
