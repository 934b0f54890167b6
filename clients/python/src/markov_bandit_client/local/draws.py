"""The arithmetic of a draw.

The service and the TypeScript client do the same, operation for operation, and
`clients/draws.json` holds all three to the same results. `sum` is avoided because it rounds
differently from Python 3.12 on.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from operator import add
from zlib import crc32

STREAMS = 4
ARMS, HOLDOUT, ROTATION, TRAFFIC = range(STREAMS)
"""A subject's independent streams. Each later enrolment takes the next four."""

_MASK = 0xFFFFFFFF
_STREAM_STEP = 0x9E3779B9


class Salt:
    """Turns subjects into uniform numbers: a CRC-32, scrambled by MurmurHash3's finalizer."""

    def __init__(self, digits: str) -> None:
        self._inner, self._outer = int(digits[:8], 16), int(digits[8:16], 16)

    def seed(self, subject: str) -> int:
        return _scramble(crc32(subject.encode()) ^ self._inner) + self._outer


def uniform(seed: int, stream: int) -> float:
    return _scramble((seed + stream * _STREAM_STEP) & _MASK) / 2**32


def _scramble(bits: int) -> int:
    bits = (bits ^ bits >> 16) * 0x85EBCA6B & _MASK
    bits = (bits ^ bits >> 13) * 0xC2B2AE35 & _MASK
    return bits ^ bits >> 16


def with_floors(
    least: list[float], most: list[float], floors: list[float], plays: int
) -> list[float]:
    """Raises each least share to the arm's floor, as far as the shares leave room."""
    room = max(0.0, plays - _total(least)) / len(least)
    return [
        min(max(low, min(floor, room)), high)
        for low, high, floor in zip(least, most, floors, strict=True)
    ]


def bounded_chances(
    weights: list[float], plays: int, least: list[float], most: list[float]
) -> list[float]:
    """Chances that sum to `plays`, in proportion to the weights wherever no bound holds them.

    Bounds that cannot be met are scaled until they can.
    """
    count = len(weights)
    if count == plays:
        return [1.0] * count
    if _total(least) >= plays or _total(most) <= plays:
        bounds = least if _total(least) >= plays else most
        if min(bounds) == max(bounds):
            return [plays / count] * count
        return bounded_chances(bounds, plays, [0.0] * count, [1.0] * count)
    chances = [0.0] * count
    free = list(range(count))
    left = float(plays)
    while free:
        total = _total([weights[arm] for arm in free])
        excess = shortfall = 0.0
        for arm in free:
            chances[arm] = weights[arm] / total * left if total else left / len(free)
            excess += max(chances[arm] - most[arm], 0.0)
            shortfall += max(least[arm] - chances[arm], 0.0)
        if not excess and not shortfall:
            break
        if excess >= shortfall:
            held = {arm: most[arm] for arm in free if chances[arm] > most[arm]}
        else:
            held = {arm: least[arm] for arm in free if chances[arm] < least[arm]}
        for arm, bound in held.items():
            chances[arm] = bound
            left -= bound
        free = [arm for arm in free if arm not in held]
    return chances


def _total(numbers: list[float]) -> float:
    return reduce(add, numbers, 0.0)


class Sampler:
    """Fills the first slots with `fixed` arms, and the rest by systematic sampling.

    The chances are laid end to end, and the drawn slot s gets the arm that covers s + u. With
    probability `mixing`, the drawn arms are then rotated at random. `ranks` says, by slot, which
    of them goes there, where the first slot is not the most seen.
    """

    def __init__(
        self,
        plays: int,
        fixed: Sequence[str],
        chances: dict[str, float],
        mixing: float,
        ranks: Sequence[int] | None = None,
    ) -> None:
        self._ranks = ranks or range(plays - len(fixed))
        self._fixed = tuple(fixed)
        self._draws = plays - len(fixed)
        self._chances = {arm: chance for arm, chance in chances.items() if chance > 0}
        self._arms = list(self._chances)
        self._ends = list(accumulate(self._chances.values()))
        self._end_of = dict(zip(self._arms, self._ends, strict=True))
        self._singles = [(arm,) for arm in self._arms]
        self.mixing = mixing if self._draws > 1 else 0.0

    def draw(self, point: float, rotation: float) -> tuple[str, ...]:
        arms, ends, draws = self._arms, self._ends, self._draws
        if draws == 1:
            return self._fixed + self._singles[bisect_right(ends, point, 0, len(arms) - 1)]
        drawn, index = [], -1
        for slot in range(draws):
            index = bisect_right(ends, slot + point, index + 1, len(arms) - draws + slot)
            drawn.append(arms[index])
        first = int(rotation / self.mixing * draws) if rotation < self.mixing else 0
        return (*self._fixed, *[drawn[(first + rank) % draws] for rank in self._ranks])

    def propensity(self, arm: str, slot: int) -> float:
        if slot < len(self._fixed):
            return float(self._fixed[slot] == arm)
        chance = self._chances.get(arm, 0.0)
        if self._draws == 1 or not chance:
            return chance
        end, rank = self._end_of[arm], self._ranks[slot - len(self._fixed)]
        overlap = max(0.0, min(end, rank + 1.0) - max(end - chance, rank))
        return (1 - self.mixing) * overlap + self.mixing * chance / self._draws
