"""What a policy is: it takes a request and returns a slate."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from dataclasses import dataclass
from hashlib import blake2b
from struct import Struct

from service.core.decision import Context, Slate
from service.core.state import BanditState
from service.core.statistics.base import Statistic

__all__ = ["Choice", "Request", "Slate", "SlatePolicy", "exploration_budget"]

Choice = tuple[list[int], int | None]
"""Arm positions, best first, and the challenger if it displaced a leader."""

_DRAW_KEY = Struct("<3Q")


@dataclass(slots=True)
class Request:
    """One round's question.

    `challenger` is the available arm whose turn it is. `excluded` holds active arms only, and
    leaves enough. `now` is in microseconds, or 0, and `subject` is a hash.
    """

    state: BanditState
    challenger: int
    excluded: Set[int]
    context: Context | None = None
    now: int = 0
    subject: str | None = None

    @property
    def round(self) -> int:
        """The rounds so far."""
        return self.state.round

    @property
    def plays(self) -> int:
        return self.state.plays

    def available(self) -> list[int]:
        """The arms that are active and not excluded."""
        excluded, arms = self.excluded, enumerate(self.state.arms)
        return [position for position, arm in arms if arm.usage.active and position not in excluded]

    def uniform(self, stream: int = 0) -> float:
        """A draw from [0, 1) that follows from the bandit's seed, the round and `stream`."""
        key = _DRAW_KEY.pack(self.state.seed, self.state.round, stream)
        return (int.from_bytes(blake2b(key, digest_size=8).digest()) >> 11) / 2**53


class SlatePolicy(ABC):
    """Chooses arms. One policy object serves one bandit.

    A choice must follow from the request, the statistics and the policy's settings alone, so that
    a restart or another replica would make the same one. A policy may cache what it derives, and
    learn from `Changes` which arms to derive again.
    """

    statistics: tuple[type[Statistic], ...] = ()
    """What it reads beyond each arm's usage and evidence."""

    needs_warm_up = True
    """If so, it picks only among observed arms, and wrappers see that new arms get played."""

    keeps_shares = False
    """Whether it keeps to `state.shares` itself. If not, a wrapper does."""

    def attach(self, state: BanditState) -> None:
        """Called when the policy is set. Override it to pass settings to a statistic."""
        for kind in self.statistics:
            state.statistic(kind)

    @abstractmethod
    def select(self, request: Request) -> Slate:
        """Picks `request.plays` available arms."""

    def propensities(self, request: Request, arms: Sequence[int]) -> list[float] | None:
        """The probability with which `select` would put each arm in that slot, if it is known."""
        return None

    def current_means(self, state: BanditState, now: int) -> list[float | None] | None:
        """The score that each arm is expected to give now, if this policy follows moving arms."""
        return None

    def choose(self, bandit: BanditState, challenger: int, excluded: Set[int]) -> Choice:
        """`select`, in the form of the `Policy` protocol."""
        slate = self.select(Request(bandit, challenger, excluded))
        return slate.arms, slate.explored


def exploration_budget(t: float, loglog_weight: float) -> float:
    """The paper's g(t) = ln t + c·ln ln t, with neither term below 0."""
    log_t = math.log(t) if t > 1 else 0.0
    return log_t + loglog_weight * math.log(log_t) if log_t > 1 else log_t
