"""What an experiment assumes about its arms' rewards."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from service.core.families.base import Family
from service.core.families.iid import Bernoulli
from service.core.families.markov import MarkovFamily
from service.core.families.mirrored import Mirrored

Slots = tuple[float, ...] | Literal["learn"] | None


@dataclass(frozen=True, slots=True)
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
    is_markov: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        is_markov = bool(self.rewards) and not isinstance(self.plain_family, Bernoulli)
        object.__setattr__(self, "is_markov", is_markov)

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

    @property
    def plain_family(self) -> Family | None:
        """An i.i.d. family as the user named it, whatever the goal."""
        return self.family.family if isinstance(self.family, Mirrored) else self.family

    @property
    def learns_spread(self) -> bool:
        return self.family is None and not self.rewards
