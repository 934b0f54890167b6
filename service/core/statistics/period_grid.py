"""Which rounds make up a period.

A period's length grows with its first round, so that each is a small share of all that came
before it. Lengths are powers of two, so that a coarser grid only ever joins periods.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

_MOST_PER_DOUBLING = 32
_CELLS_PER_DOUBLING = 4096  # With many arms, periods are longer.
_SHORTEST = 32
_FINE_DOUBLINGS = 13  # The first periods are merged once they are this far behind.
_HALF_LIVES_KEPT = 20
_SHORTEST_EPOCH = 64
_MOST_CUTS = 2  # In one period.


@dataclass(frozen=True, slots=True)
class Grid:
    """The periods of a bandit, which follow from its round, its arms and its half-life alone.

    Rounds before `horizon` are forgotten, and the grid stays as it is until round `until`.

    >>> Grid.of(50_000, arms=4, half_life=None).span(5_000)
    (4993, 5121)
    """

    per_doubling: int
    shortest: int
    longest: int | None
    horizon: int
    until: int

    @classmethod
    def of(cls, round_: int, arms: int, half_life: float | None) -> "Grid":
        per_doubling = min(power_of_two(_CELLS_PER_DOUBLING // arms), _MOST_PER_DOUBLING)
        shortest = max(_SHORTEST, 2 * power_of_two(arms))
        if half_life is None:
            merged = power_of_two(round_) >> _FINE_DOUBLINGS
            return cls(per_doubling, max(shortest, merged), None, 0, 2 * power_of_two(round_))
        longest = power_of_two(int(4 * half_life) // per_doubling)
        epoch = max(power_of_two(int(4 * half_life)), _SHORTEST_EPOCH, 4 * longest)
        begun = round_ // epoch * epoch
        horizon = max(begun - int(_HALF_LIVES_KEPT * half_life), 0) // longest * longest
        return cls(per_doubling, shortest, longest, horizon, begun + epoch)

    def span(self, round_: int, cuts: Sequence[int] = ()) -> tuple[int, int]:
        """The first round of that round's period, and of the next. Each cut begins one too."""
        elapsed = max(round_ - 1, 0)
        length = max(power_of_two(elapsed) // self.per_doubling, self.shortest)
        if self.longest is not None:
            length = min(length, self.longest)
        start = elapsed // length * length + 1
        index = bisect_right(cuts, round_)
        return max([start, *cuts[:index][-1:]]), min([start + length, *cuts[index : index + 1]])

    def thinned(self, cuts: Iterable[int]) -> list[int]:
        """The first few cuts of each period, so that periods stay few however often arms come."""
        kept = sorted({cut for cut in cuts if cut > self.horizon})
        return [cut for _, group in groupby(kept, self.span) for cut in islice(group, _MOST_CUTS)]


def power_of_two(number: int) -> int:
    """The highest that does not exceed the number, and at least 1."""
    return 1 << max(number.bit_length() - 1, 0)
