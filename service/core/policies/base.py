"""What a policy is: it takes a request and returns a slate."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass
from hashlib import blake2b
from struct import Struct
from typing import TYPE_CHECKING, ClassVar, Protocol, cast

from service.core.allocation import Weights
from service.core.decision import Context, Slate
from service.core.errors import InvalidModel
from service.core.families.base import Floats
from service.core.state import BanditState
from service.core.statistics.base import Statistic

if TYPE_CHECKING:
    from service.core.bandit import Bandit

__all__ = [
    "Abilities",
    "Choice",
    "Chooser",
    "Policy",
    "Request",
    "Slate",
    "SlatePolicy",
    "default_delta",
    "exploration_budget",
]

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


@dataclass(frozen=True)
class Abilities:
    """What a policy can do and what it needs. Other code asks this, and never for its class."""

    needs_transitions: bool = False
    """It needs the model's family whole: the transitions, or the spread."""
    families: tuple[str, ...] | None = None
    goals: tuple[str, ...] | None = None
    units: tuple[str, ...] | None = None
    """The values of those three settings that it works with, if not all."""
    slots: bool = False
    """It allows for slots that are seen unequally."""
    propensities: bool = False
    """It can give each decision's exact probability."""
    local: bool = False
    """It has `weights`, from which clients can draw by themselves."""
    reads_context: bool = False
    takes_price: bool = False
    """It subtracts the penalties of `state.quote`."""
    follows_moving_arms: bool = False
    """It has `current_means`, and the best arm is expected to keep changing."""
    comparable_means: bool = True
    """False if it plays an arm when, or for whom, that arm is good."""
    protects_control: bool = False
    """The control gets a least share while a guardrail is unknown."""
    plays_for_verdict: bool = False
    """It keeps playing the leader's rivals, so that a verdict comes."""
    explores_widely: bool = False
    """It plays by upper bounds, which in runs of ordinary length explore more than pays."""


class Chooser(Protocol):
    """All that an object needs to serve as a policy. It gets the defaults of `Policy`."""

    def choose(self, bandit: "Bandit", challenger: int, excluded: Set[int]) -> Choice: ...


class Policy:
    """Chooses arms. Override `select`, or else its short form `choose`.

    One object serves one bandit. A choice must follow from the request, the statistics and the
    policy's settings alone, so that a restart or another replica would make the same one. A policy
    may cache what it derives, and learn from `Changes` which arms to derive again.
    """

    abilities: ClassVar[Abilities] = Abilities()

    statistics: tuple[type[Statistic], ...] = ()
    """What it reads beyond each arm's usage and evidence."""

    needs_warm_up = True
    """If so, it picks only among observed arms, and the bandit sees that new arms get played."""

    keeps_shares = False
    """Whether it keeps to `state.shares` itself. If not, the bandit holds it to them."""

    def attach(self, state: BanditState) -> None:
        """Called when the policy is set. Override it to pass settings to a statistic."""
        for kind in self.statistics:
            state.statistic(kind)

    def select(self, request: Request) -> Slate:
        """Picks `request.plays` available arms."""
        bandit = cast("Bandit", request.state)
        choice = self.choose(bandit, request.challenger, request.excluded)
        bandit.since_last_choice.take(bandit)
        try:
            arms, explored = choice
        except (TypeError, ValueError):
            raise InvalidModel(
                f"the policy chose {choice!r}; `choose` must return (arms, None)"
            ) from None
        return Slate(arms, explored)

    def choose(self, bandit: "Bandit", challenger: int, excluded: Set[int]) -> Choice:
        """Picks `bandit.plays` arms that are active, observed and not excluded.

        There are always enough. `challenger` is the arm whose turn it is; if it has no
        observation yet, the bandit puts it in the last slot afterwards.
        """
        if type(self).select is Policy.select:
            raise NotImplementedError("a policy must override `select` or `choose`")
        slate = self.select(Request(bandit, challenger, excluded))
        return slate.arms, slate.explored

    def select_ahead(self, request: Request, count: int) -> list[Slate]:
        """For a batch: from 1 to `count` slates, for this round and those that follow."""
        return [self.select(request)]

    def propensities(self, request: Request, arms: Sequence[int]) -> list[float] | None:
        """The probability with which `select` would put each arm in that slot, if it is known."""
        return None

    def draws_from_weights(self, state: BanditState) -> bool:
        """Whether its own decisions come from `weights`. It then keeps shares without warm-up."""
        return False

    def weights(self, state: BanditState) -> Weights:
        """What local clients draw from. The same evidence always gives the same weights."""
        raise NotImplementedError("this policy cannot decide locally")

    def sample_scores(self, state: BanditState) -> Floats:
        """Samples by arms: plausible mean scores before any price, and -inf for the retired."""
        raise NotImplementedError("this policy takes no price")

    def current_means(self, state: BanditState, now: int) -> list[float | None] | None:
        """The score that each arm is expected to give now, if this policy follows moving arms."""
        return None

    def long_run_means(self, state: BanditState) -> list[float | None] | None:
        """Each arm's mean score had it been played in every round, where plain means mislead."""
        return None

    def standing(self, state: BanditState, now: int) -> list[float | None] | None:
        """The scores to rank arms by, for leaders and freezing, if not their adjusted means."""
        return self.current_means(state, now)

    def down_arms(self, state: BanditState) -> list[int]:
        """The active arms whose latest plays went wrong more often than chance explains."""
        return []

    def delta(self, active_arms: int) -> float:
        """The paper's δ: the share of its turns in which an arm must be played before it leads."""
        return default_delta(active_arms)


SlatePolicy = Policy
"""The name that the manual has given it for those who override `select`."""


def default_delta(arms: int) -> float:
    return 1 / (10 * arms)


def exploration_budget(t: float, loglog_weight: float) -> float:
    """The paper's g(t) = ln t + c·ln ln t, with neither term below 0."""
    log_t = math.log(t) if t > 1.0 else 0.0
    return log_t + loglog_weight * math.log(log_t) if log_t > 1.0 else log_t
