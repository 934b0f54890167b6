"""Forgetting: what a play counts for, some rounds later."""

import math
from dataclasses import dataclass

from service.core.errors import InvalidModel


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
