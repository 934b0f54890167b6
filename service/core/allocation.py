"""From weights to slates: each arm's chance of being played, a draw, and its propensities.

The clients repeat this arithmetic operation for operation, and `clients/draws.json` holds all
of them to the same results. That is why it uses plain loops: numpy, and `sum` from Python 3.12
on, round differently. At ten arms the loops are also faster.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence, Set
from itertools import accumulate

Shares = tuple[float, float]
"""The least and the most that an available arm's chance of being in a decision may be."""


def inclusion_chances(
    weights: Sequence[float], plays: int, shares: Shares | None = None
) -> list[float]:
    """Each arm's chance of being among `plays` arms, so that the chances sum to `plays`.

    They are proportional to the weights, except for those held at a bound. Arms of no weight
    split whatever the others cannot take. Bounds that cannot be met give an even split.

    >>> inclusion_chances([8, 1, 1], plays=2)
    [1.0, 0.5, 0.5]
    >>> inclusion_chances([1, 0, 0], plays=1, shares=(0.25, 1))
    [0.5, 0.25, 0.25]
    """
    count = len(weights)
    if count < plays:
        raise ValueError(f"{plays} plays need as many available arms, and there are {count}")
    least, most = shares or (0.0, 1.0)
    if count * least >= plays or count * most <= plays:
        return [plays / count] * count
    chances = [0.0] * count
    free: Sequence[int] = range(count)
    left = float(plays)
    while free:
        total = excess = shortfall = 0.0
        for arm in free:
            total += weights[arm]
        for arm in free:
            chance = chances[arm] = weights[arm] / total * left if total else left / len(free)
            if chance > most:
                excess += chance - most
            elif chance < least:
                shortfall += least - chance
        if not excess and not shortfall:
            break
        # Arms on the side that misses by more stay at their bound however the rest are scaled.
        too_high = excess >= shortfall
        bound = float(most if too_high else least)
        still_free = []
        for arm in free:
            if chances[arm] > most if too_high else chances[arm] < least:
                chances[arm] = bound
                left -= bound
            else:
                still_free.append(arm)
        free = still_free
    return chances


class Allocation:
    """A distribution over slates of `plays` distinct arms, by systematic sampling.

    `weights` are by arm position, finite and not negative, on any scale. `order` lists the arms
    that may be played, best first; by default it is all of them, by falling weight. Their
    chances are laid end to end from 0 to `plays`, and slot s gets the arm that covers s + u.

    That alone keeps an arm in one slot or two. With probability `mixing` the slate is also
    rotated at random, which gives each arm a chance in every slot.

    >>> allocation = Allocation([1, 3, 4], plays=2)
    >>> allocation.draw(0.5), allocation.draw(0.9)
    ([2, 1], [2, 0])
    >>> allocation.propensities([2, 1])
    [1.0, 0.75]
    """

    def __init__(
        self,
        weights: Sequence[float],
        plays: int = 1,
        *,
        excluded: Set[int] = frozenset(),
        shares: Shares | None = None,
        order: Iterable[int] | None = None,
        mixing: float = 0.0,
    ) -> None:
        if order is None:
            order = sorted(range(len(weights)), key=weights.__getitem__, reverse=True)
        available = [arm for arm in order if arm not in excluded]
        chances = inclusion_chances([weights[arm] for arm in available], plays, shares)
        self.plays = plays
        self.chances = {arm: c for arm, c in zip(available, chances, strict=True) if c > 0}
        """Of being in a slate, for each arm that can be."""
        self._mixing = mixing
        self._arms = list(self.chances)
        self._ends = list(accumulate(self.chances.values()))
        self._end_of = dict(zip(self._arms, self._ends, strict=True)) if plays > 1 else {}

    def draw(self, uniform: float, rotation: float = 1.0) -> list[int]:
        """The slate for a uniform number in [0, 1). `mixing` needs a second, independent one."""
        plays, spare = self.plays, len(self._arms) - self.plays
        slate, index = [], -1
        for slot in range(plays):
            # The bounds keep rounding from repeating an arm or running past the last.
            index = bisect_right(self._ends, slot + uniform, index + 1, spare + slot)
            slate.append(self._arms[index])
        if rotation < self._mixing:
            first = int(rotation / self._mixing * plays)
            return slate[first:] + slate[:first]
        return slate

    def propensity(self, arm: int, slot: int) -> float:
        """The probability that `draw` puts that arm in that slot; 0 if it never does."""
        chance = self.chances.get(arm, 0.0)
        if self.plays == 1 or not chance:
            return chance
        end = self._end_of[arm]
        overlap = max(0.0, min(end, slot + 1.0) - max(end - chance, slot))
        return (1 - self._mixing) * overlap + self._mixing * chance / self.plays

    def propensities(self, arms: Iterable[int]) -> list[float]:
        """For each of those arms, the probability of its being in the slot that it has here."""
        return [self.propensity(arm, slot) for slot, arm in enumerate(arms)]
