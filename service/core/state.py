"""What policies, statistics and analyses may read of a bandit."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import dataclass
from heapq import heapify, heappop, heappush, heapreplace
from typing import TYPE_CHECKING, Protocol, TypeVar

from service.core.allocation import Shares
from service.core.arm import Arm, Usage
from service.core.decision import Context
from service.core.errors import InvalidModel
from service.core.families.base import Floats
from service.core.model import Model

if TYPE_CHECKING:
    from service.core.policies.base import Abilities, Policy

Kept = TypeVar("Kept")
Stale = tuple[float, float, int]
"""An arm's weighted count and total from before a leader changed, and the round they stand at."""

_SPARE_ENTRIES = 256  # That the journal keeps, beyond one for each arm.


class BanditState(ABC):
    """Arms are known by position. `round` counts all decisions, and `turns` the policy's."""

    # CPython reads every attribute more slowly once an object's dictionary has over thirty.
    __slots__ = (
        *("active_arms", "arms", "half_life", "journal", "model", "observations", "observed_arms"),
        *("plays", "queue", "round", "shares", "turns"),
    )

    arms: list[Arm]
    active_arms: int
    observed_arms: int  # Of the active ones.
    observations: float
    faded_observations: float
    queue: "ChallengerQueue"
    abilities: "Abilities"

    def __init__(self, model: Model, arms: int, plays: int, decay: "Decay", seed: int) -> None:
        self.model = model
        self.plays = plays
        self.decay = decay
        self.half_life = decay.half_life
        self.seed = seed
        self.shares: Shares | None = None
        self.quote: Quote | None = None
        # `Breaks` sets these three: a leader whose rivals should be tried, and what to leave out.
        self.probed: int | None = None
        self.stale_before = 0
        self.stale: list[Stale] = []
        self.secret = b""  # A key for hashing what must not be stored as it is.
        self.arm_features: dict[int, Context] = {}
        self.warm_up_rounds = arms
        self.round = 0
        self.turns = 0
        self.faded_turns = 0.0
        self.journal = Journal()

    @property
    @abstractmethod
    def policy(self) -> "Policy": ...

    @abstractmethod
    def statistic(self, kind: Callable[["BanditState"], Kept]) -> Kept:
        """The statistic of that class. One that was not kept so far starts now, empty."""

    @abstractmethod
    def draws_from_weights(self) -> bool: ...

    @abstractmethod
    def begin_period(self) -> None:
        """Starts a new period with the next round, because the visitors or the arms changed."""

    def weight(self, round_: int) -> float:
        """What a play of that round counts for now."""
        return self.decay.weight(round_, self.round)

    def effective_observations(self, arm: Arm) -> float:
        stats = arm.evidence.weighted
        return stats.count if self.half_life is None else stats.count * self.weight(stats.as_of)

    def clock(self) -> float:
        """The t of g(t): the rounds so far, or what imported history is worth if that is more."""
        if self.half_life is None:
            rounds, worth = self.round + 0.0, self.observations / self.plays
        else:
            rounds, worth = self.decay.total(self.round), self.faded_observations / self.plays
        return rounds if rounds > worth else worth

    def has_share(self, usage: Usage, share: float) -> bool:
        """Whether an active arm was played in that share of the turns it was available for."""
        if self.half_life is None:
            return usage.plays >= share * (self.turns - usage.missed)
        weight = self.weight(usage.faded_as_of)
        return usage.faded_plays * weight >= share * (
            self.faded_turns - usage.faded_missed * weight
        )


class Quote(Protocol):
    """What a price or a budget does to each arm, by position."""

    @property
    def penalties(self) -> Floats:
        """To be subtracted from its score."""

    @property
    def floors(self) -> Floats:
        """The factor, from 0 to 1, on the least chance that exploring gives it."""


@dataclass(frozen=True, slots=True)
class Decay:
    """A weight that halves every `half_life` rounds. Without a half-life every weight is 1.

    Weights follow a decision's round, so the order in which rewards arrive does not matter.

    >>> Decay(100).weight(50, as_of=250)
    0.25
    """

    half_life: float | None = None

    def __post_init__(self) -> None:
        if self.half_life is not None and not self.half_life >= 1:
            raise InvalidModel("the half-life must be at least 1 round")

    def weight(self, round_: int, as_of: int) -> float:
        """What a play of that round counts for in round `as_of`."""
        return 1.0 if self.half_life is None else math.exp2((round_ - as_of) / self.half_life)

    def total(self, rounds: int) -> float:
        """The summed weight of that many consecutive rounds, as of the last."""
        if self.half_life is None:
            return float(rounds)
        rate = -math.log(2) / self.half_life
        return math.expm1(rate * rounds) / math.expm1(rate)


class Journal(list[int]):
    """Arm positions in the order that they changed, so that caches can be updated cheaply."""

    __slots__ = ("arms", "dropped")
    mark = list.append

    def __init__(self) -> None:
        self.arms = self.dropped = 0

    def mark_all(self, arms: int) -> None:
        self.arms = arms
        self.dropped += len(self) + 1
        self.clear()

    def trim(self) -> None:
        """Drops old entries. A reader that has fallen behind them is told of every arm."""
        if (surplus := len(self) - self.arms - _SPARE_ENTRIES) > self.arms:
            del self[:surplus]
            self.dropped += surplus


class Changes:
    """One reader's place in a bandit's journal, which counts the dropped entries too."""

    def __init__(self) -> None:
        self._place = 0

    def take(self, state: BanditState) -> Collection[int]:
        """The arms that changed since this was last called, and all of them at first."""
        journal = state.journal
        start, self._place = self._place - journal.dropped, journal.dropped + len(journal)
        return {*journal[start:]} if start >= 0 else range(journal.arms)


class ChallengerQueue:
    """Whose turn it is, and who has been played least. Neither costs more than log K a round."""

    def __init__(self, arms: Sequence[Arm]) -> None:
        self._usage = usage = [arm.usage for arm in arms]
        active = [position for position, arm in enumerate(usage) if arm.active]
        self._waiting = deque(sorted(active, key=lambda position: usage[position].ticket))
        self._by_plays = [(usage[position].plays, position) for position in active]
        heapify(self._by_plays)
        self.next_ticket = max((arm.ticket for arm in usage), default=-1) + 1

    def take_turn(self, excluded: Set[int]) -> int:
        """The available arm that has waited longest, which then goes to the back."""
        waiting = self._waiting
        if excluded:
            challenger = next(position for position in waiting if position not in excluded)
            waiting.remove(challenger)
        else:
            challenger = waiting.popleft()
        waiting.append(challenger)
        self._usage[challenger].ticket = self.next_ticket
        self.next_ticket += 1
        return challenger

    def requeue(self, moved: Set[int]) -> None:
        """Sends active arms whose tickets were renewed from outside to the back."""
        waiting, left = self._waiting, set(moved)
        while left and waiting[0] in left:  # Without exclusions, they all stand at the front.
            left.remove(waiting.popleft())
        for position in left:
            waiting.remove(position)
        waiting.extend(sorted(moved, key=lambda position: self._usage[position].ticket))
        self.next_ticket = max(self.next_ticket, self._usage[waiting[-1]].ticket + 1)

    def least_played(self, count: int, excluded: Set[int]) -> list[int]:
        """The available arms with the fewest plays, ties going by position."""
        heap, usage = self._by_plays, self._usage
        chosen: list[int] = []
        passed_over: list[int] = []
        while len(chosen) < count:
            plays, position = heap[0]
            if plays < usage[position].plays:  # Entries are brought up to date as they surface.
                heapreplace(heap, (usage[position].plays, position))
            else:
                heappop(heap)
                (passed_over if position in excluded else chosen).append(position)
        for position in chosen + passed_over:
            heappush(heap, (usage[position].plays, position))
        return chosen
