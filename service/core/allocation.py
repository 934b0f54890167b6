"""From weights to slates: each arm's chance of being played, a draw, and its propensities.

The clients repeat this arithmetic operation for operation, and `clients/draws.json` holds all
of them to the same results. That is why it uses plain loops: numpy, and `sum` from Python 3.12
on, round differently. At ten arms the loops are also faster.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate, repeat
from operator import add
from typing import Self

CONTROL_SHARE = 0.1
"""What the control gets at least while a guardrail is unknown."""

Bound = float | Mapping[int, float] | None


@dataclass(frozen=True)
class Shares:
    """The least and the most that an available arm's chance of being in a decision may be.

    `by_arm` holds both bounds for the positions that have their own.
    """

    least: float = 0.0
    most: float = 1.0
    by_arm: Mapping[int, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def given(cls, least: Bound, most: Bound) -> Self | None:
        """From bounds that are each a number or by position. None if nothing is bounded.

        >>> Shares.given({2: 0.2}, 0.6)
        Shares(least=0.0, most=0.6, by_arm={2: (0.2, 0.6)})
        """
        lows, low = (least, 0.0) if isinstance(least, Mapping) else ({}, least or 0.0)
        highs, high = (most, 1.0) if isinstance(most, Mapping) else ({}, most or 1.0)
        by_arm = {arm: (lows.get(arm, low), highs.get(arm, high)) for arm in {*lows, *highs}}
        shares = cls(low, high, by_arm)
        return None if shares == cls() else shares

    def of(self, arm: int) -> tuple[float, float]:
        return self.by_arm.get(arm) or (self.least, self.most)


_UNBOUNDED = Shares()


def with_control(
    shares: Shares | None, control: int, active: Collection[int], plays: int
) -> Shares | None:
    """Raises the control's least share to a tenth, as far as the user's own bounds leave room."""
    known = shares or _UNBOUNDED
    least, most = known.of(control)
    room = plays - _total(known.of(arm)[0] for arm in active if arm != control)
    wanted = min(CONTROL_SHARE * plays, most, room)
    if wanted <= least or control not in active:
        return shares
    return replace(known, by_arm={**known.by_arm, control: (wanted, most)})


def inclusion_chances(
    weights: Sequence[float],
    plays: int,
    least: Sequence[float] | None = None,
    most: Sequence[float] | None = None,
) -> list[float]:
    """Each arm's chance of being among `plays` arms, so that the chances sum to `plays`.

    They are proportional to the weights, except for those held at a bound. Arms of no weight
    split whatever the others cannot take. Bounds that cannot be met are scaled until they can.

    >>> inclusion_chances([8, 1, 1], plays=2)
    [1.0, 0.5, 0.5]
    >>> inclusion_chances([1, 0, 0], plays=1, least=[0, 0.25, 0.125])
    [0.625, 0.25, 0.125]
    """
    count = len(weights)
    if count < plays:
        raise ValueError(f"{plays} plays need as many available arms, and there are {count}")
    if count == plays:
        return [1.0] * count
    if least is not None and _total(least) >= plays:
        return _scaled(least, plays)
    if most is not None and _total(most) <= plays:
        return _scaled(most, plays)
    least, most = least or [0.0] * count, most or [1.0] * count
    chances = [0.0] * count
    free: Sequence[int] = range(count)
    left = float(plays)
    while free:
        total = excess = shortfall = 0.0
        for arm in free:
            total += weights[arm]
        for arm in free:
            chance = chances[arm] = weights[arm] / total * left if total else left / len(free)
            if chance > most[arm]:
                excess += chance - most[arm]
            elif chance < least[arm]:
                shortfall += least[arm] - chance
        if not excess and not shortfall:
            break
        # Arms on the side that misses by more stay at their bound however the rest are scaled.
        too_high = excess >= shortfall
        bounds = most if too_high else least
        still_free = []
        for arm in free:
            if chances[arm] > bounds[arm] if too_high else chances[arm] < bounds[arm]:
                chances[arm] = float(bounds[arm])
                left -= bounds[arm]
            else:
                still_free.append(arm)
        free = still_free
    return chances


class Allocation:
    """A distribution over slates of `plays` distinct arms, by systematic sampling.

    `weights` are by arm position, finite and not negative, on any scale. `order` lists the arms
    that may be played, best first; by default it is all of them, by falling weight. Their
    chances are laid end to end from 0 to `plays`, and rank r gets the arm that covers r + u.

    That alone keeps an arm in one slot or two. With probability `mixing` the slate is also
    rotated at random, which gives each arm a chance in every slot. `slot_ranks` says which rank
    each slot gets, if not its own. Arms in `first` take the first slots without a draw.

    `floor` is the least chance that exploring gives an arm: one number, or one for each position.
    It gives way to `shares`.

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
        floor: float | Sequence[float] = 0.0,
        order: Iterable[int] | None = None,
        mixing: float = 0.0,
        first: Iterable[int] = (),
        slot_ranks: Sequence[int] | None = None,
    ) -> None:
        self.plays = plays
        self._first = [arm for arm in first if arm not in excluded][:plays]
        self._draws = draws = plays - len(self._first)
        if order is None:
            order = sorted(range(len(weights)), key=weights.__getitem__, reverse=True)
        taken = {*excluded, *self._first} if self._first else excluded
        arms = [arm for arm in order if arm not in taken] if draws else []
        bounds = _bounds(arms, draws, shares or _UNBOUNDED, floor) if shares or floor else ()
        chances = inclusion_chances([weights[arm] for arm in arms], draws, *bounds)
        drawn = {arm: chance for arm, chance in zip(arms, chances, strict=True) if chance > 0}
        self.chances = dict.fromkeys(self._first, 1.0) | drawn
        """Of being in a slate, for each arm that can be."""
        self._mixing, self._slot_ranks = mixing, slot_ranks
        self._arms, self._ends = list(drawn), list(accumulate(drawn.values()))
        self._end_of = dict(zip(drawn, self._ends, strict=True)) if plays > 1 else {}

    @classmethod
    def control(cls, named: Iterable[int], arms: int, plays: int, excluded: Set[int]) -> Self:
        """The holdout's: the arms that it names, and in the slots that they leave, any alike."""
        return cls([1.0] * arms, plays, excluded=excluded, first=named, mixing=1.0)

    def draw(self, uniform: float, rotation: float = 1.0) -> list[int]:
        """The slate for a uniform number in [0, 1). `mixing` needs a second, independent one."""
        draws, spare = self._draws, len(self._arms) - self._draws
        slate, index = [], -1
        for rank in range(draws):
            # The bounds keep rounding from repeating an arm or running past the last.
            index = bisect_right(self._ends, rank + uniform, index + 1, spare + rank)
            slate.append(self._arms[index])
        if rotation < self._mixing:
            start = int(rotation / self._mixing * draws)
            slate = slate[start:] + slate[:start]
        slate = self._first + slate
        return [slate[rank] for rank in self._slot_ranks] if self._slot_ranks else slate

    def propensity(self, arm: int, slot: int) -> float:
        """The probability that `draw` puts that arm in that slot; 0 if it never does."""
        chance = self.chances.get(arm, 0.0)
        if self.plays == 1 or not chance:
            return chance
        rank = self._slot_ranks[slot] if self._slot_ranks else slot
        if rank < len(self._first) or arm not in self._end_of:
            return float(self._first[rank : rank + 1] == [arm])
        rank, end = rank - len(self._first), self._end_of[arm]
        overlap = max(0.0, min(end, rank + 1.0) - max(end - chance, rank))
        return (1 - self._mixing) * overlap + self._mixing * chance / self._draws

    def propensities(self, arms: Iterable[int]) -> list[float]:
        """For each of those arms, the probability of its being in the slot that it has here."""
        return [self.propensity(arm, slot) for slot, arm in enumerate(arms)]


def with_holdout(
    share: float, chances: Sequence[float], control: Allocation, arms: Sequence[int]
) -> list[float]:
    """Each arm's chance of its slot over both sides, given its `chances` outside the holdout."""
    inside = control.propensities(arms)
    return [(1 - share) * out + share * held for out, held in zip(chances, inside, strict=True)]


@dataclass(frozen=True)
class Weights:
    """What a policy publishes, for the server and local clients to draw from.

    `weights` are by arm position. `order` lists every arm, best first, and `slots` the slots,
    heaviest first. `floor` is the least chance of an arm as a share of an even split, and
    `floors` a factor on that for each arm.
    """

    weights: list[float]
    order: list[int]
    slots: list[int]
    floor: float = 0.0
    mixing: float = 1.0
    floors: list[float] | None = None

    @property
    def slot_ranks(self) -> list[int] | None:
        ranks = sorted(range(len(self.slots)), key=self.slots.__getitem__)
        return None if ranks == sorted(ranks) else ranks

    def floor_by_arm(self, plays: int, available: int) -> float | list[float]:
        floor = self.floor * plays / available
        return [floor * factor for factor in self.floors] if self.floors else floor

    def allocation(self, plays: int, excluded: Set[int], shares: Shares | None) -> Allocation:
        """`excluded` must include the retired arms."""
        return Allocation(
            self.weights,
            plays,
            excluded=excluded,
            shares=shares,
            floor=self.floor_by_arm(plays, len(self.weights) - len(excluded)),
            order=self.order,
            mixing=self.mixing,
            slot_ranks=self.slot_ranks,
        )


def _bounds(
    arms: list[int], plays: int, shares: Shares, floor: float | Sequence[float]
) -> tuple[list[float], list[float]]:
    """Each arm's least and most chance. Floors take only what the least shares leave over."""
    bounds = [shares.of(arm) for arm in arms]
    room = max(0.0, plays - _total(least for least, _ in bounds)) / max(len(arms), 1)
    floors = (floor[arm] for arm in arms) if isinstance(floor, Sequence) else repeat(floor)
    least = [
        min(max(low, min(each, room)), high)
        for (low, high), each in zip(bounds, floors, strict=False)
    ]
    return least, [high for _, high in bounds]


def _scaled(bounds: Sequence[float], plays: int) -> list[float]:
    if min(bounds) == max(bounds):
        return [plays / len(bounds)] * len(bounds)
    return inclusion_chances(bounds, plays)


def _total(numbers: Iterable[float]) -> float:
    return reduce(add, numbers, 0.0)
