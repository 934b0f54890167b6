"""The protocol that a policy follows."""

import math
from collections.abc import Set
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from service.core.bandit import Bandit

Choice = tuple[list[int], int | None]
"""Arm positions, best first, and the challenger if it displaced a leader."""


class Policy(Protocol):
    """Chooses arms once warm-up is over. One policy object serves one bandit.

    A choice must follow from the bandit's state and the policy's settings alone, so that a
    restart or another replica would make the same one. A policy may cache what it derives:
    `bandit.changed` holds the arms that changed since it last chose, and all of them at first.
    """

    def choose(self, bandit: "Bandit", challenger: int, excluded: Set[int]) -> Choice:
        """Picks `bandit.plays` arms that are active, observed and not excluded.

        There are always enough. `challenger` is the arm whose turn it is; if it has no
        observation yet, the bandit puts it in the last slot afterwards.
        """


def exploration_budget(t: float, loglog_weight: float) -> float:
    """The paper's g(t) = ln t + c·ln ln t, with neither term below 0."""
    log_t = math.log(t) if t > 1 else 0.0
    return log_t + loglog_weight * math.log(log_t) if log_t > 1 else log_t
