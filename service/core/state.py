"""What policies, statistics and analyses may read of a bandit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import TypeVar

from service.core.arm import Arm, Usage
from service.core.challenger_queue import ChallengerQueue
from service.core.decay import Decay
from service.core.decision import Context
from service.core.journal import Journal
from service.core.model import Model

Kept = TypeVar("Kept")
ShareBounds = tuple[float, float]
"""The least and the most probability with which an available arm is in a decision."""


class BanditState(ABC):
    """Arms are known by position. `round` counts all decisions, and `turns` the policy's."""

    arms: list[Arm]
    active_arms: int
    observed_arms: int  # Of the active ones.
    observations: float
    faded_observations: float
    queue: ChallengerQueue

    def __init__(self, model: Model, arms: int, plays: int, decay: Decay, seed: int) -> None:
        self.model = model
        self.plays = plays
        self.decay = decay
        self.half_life = decay.half_life
        self.seed = seed
        self.shares: ShareBounds | None = None
        self.arm_features: dict[int, Context] = {}
        self.warm_up_rounds = arms
        self.round = 0
        self.turns = 0
        self.faded_turns = 0.0
        self.journal = Journal()

    @abstractmethod
    def statistic(self, kind: Callable[["BanditState"], Kept]) -> Kept:
        """The statistic of that class. One that was not kept so far starts now, empty."""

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


class Changes:
    """One reader's place in a bandit's journal."""

    def __init__(self) -> None:
        self._place = 0

    def take(self, state: BanditState) -> Collection[int]:
        """The arms that changed since this was last called, and all of them at first."""
        journal = state.journal
        start, self._place = self._place - journal.dropped, journal.dropped + len(journal)
        return {*journal[start:]} if start >= 0 else range(journal.arms)
