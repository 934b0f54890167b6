"""What an experiment assumes about its arms' rewards."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from service.core.families.base import Family, Mirrored
from service.core.families.iid import Bernoulli, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.observation import NO_STATE

Slots = tuple[float, ...] | Literal["learn"] | None


@dataclass(frozen=True)
class Model:
    """A family of reward processes, and the states that they move between.

    `rewards` is the paper's f, one entry a state: Bernoulli arms have the two states 0 and 1,
    and other i.i.d. families have none. Without a `family` the transitions are learned or, where
    there are no states, the spread: of `amounts`, which start at 0, or else of normal rewards.
    `slots` weighs how much each slot of a decision is seen.

    The core always maximises a score: a value, held to `cap`, times `sign`. `family` and
    `rewards` describe scores, so they are mirrored where values are costs.

    >>> Model(None, amounts=True, cap=10).minimizing().score(25)
    -10.0
    """

    family: Family | None
    rewards: tuple[float, ...] = ()
    sign: float = 1.0
    amounts: bool = False
    cap: float = math.inf
    slots: Slots = None

    def minimizing(self) -> "Model":
        """The same model, for values that are costs."""
        if self.sign < 0:
            return self
        family, rewards = self.family, tuple(0.0 - reward for reward in self.rewards)
        if isinstance(family, MarkovFamily):
            family = MarkovFamily(family.transitions, rewards)
        elif family is not None:
            family = Mirrored(family)
        return replace(self, family=family, rewards=rewards, sign=-1.0)

    def score(self, value: float) -> float:
        return self.sign * (value if value < self.cap else self.cap) + 0.0  # Never -0.0.

    def outcome(self, state: int | None, value: float | None) -> tuple[int, float]:
        """The state and the score of a play of which one was reported. Raises ValueError."""
        if (state is None) == (value is None):
            raise ValueError("give either a value or a state")
        if value is None:
            if state is None or not 0 <= state < len(self.rewards):
                raise ValueError(f"the model has no state {state!r}")
            return state, self.rewards[state]
        score = self.score(value)
        if not self.rewards:
            if not math.isfinite(value):
                raise ValueError("a value must be a finite number")
            return NO_STATE, score
        if self.rewards.count(score) != 1:
            raise ValueError(f"{value!r} is not the reward of exactly one state")
        return self.rewards.index(score), score

    @cached_property
    def plain_family(self) -> Family | None:
        """An i.i.d. family as the user named it, whatever the goal."""
        return self.family.family if isinstance(self.family, Mirrored) else self.family

    @cached_property
    def is_markov(self) -> bool:
        return self.has_states and not isinstance(self.plain_family, Bernoulli)

    @cached_property
    def has_states(self) -> bool:
        return bool(self.rewards)

    @cached_property
    def learns_spread(self) -> bool:
        return self.family is None and not self.rewards

    @cached_property
    def shape(self) -> Family:
        """The family that says how a value's variance follows its mean, in the user's units.

        Where the spread is learned, or rewards come in streaks, it does so only up to a factor.
        """
        if self.amounts:
            return Poisson()
        family = self.plain_family
        return Gaussian(1.0) if family is None or self.is_markov else family

    @cached_property
    def is_additive(self) -> bool:
        """Whether a base rate shifts every mean. Where values start at 0 it scales them."""
        return self.shape.lowest < 0

    @cached_property
    def score_range(self) -> tuple[float, float]:
        """The lowest and the highest score of a play. Either may be infinite."""
        if self.rewards:
            return min(self.rewards), max(self.rewards)
        ends = self.score(self.shape.lowest), self.score(self.shape.highest)
        return min(ends), max(ends)
