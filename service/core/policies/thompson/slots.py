"""Which arm goes in which slot."""

import math

from service.core.policies.draws import Draws, uniform
from service.core.policies.thompson.refits import Refits
from service.core.state import BanditState

_STREAM = 1
_SWAPS = 0.5  # Learned slots swap two arms with a chance of this over √t.


def heaviest_first(state: BanditState) -> list[int]:
    """The slots, by their given or learned weights."""
    weights = state.model.slots
    if weights is None:
        return list(range(state.plays))
    if weights == "learn":
        if state.model.is_markov:
            return list(range(state.plays))
        weights = tuple(state.statistic(Refits).current().slot_weights.tolist())
    return sorted(range(state.plays), key=weights.__getitem__, reverse=True)


class Placing:
    """Puts the best arm in the heaviest slot.

    Learned weights can be told from the arms' means only if arms change slots, so now and then
    two neighbours swap.
    """

    def __init__(self, seed: int) -> None:
        self._draws = Draws(seed, uniform, _STREAM)

    def place(self, state: BanditState, best_first: list[int]) -> list[int]:
        slots = heaviest_first(state)
        if state.model.slots == "learn" and len(slots) > 1:
            draw = self._draws.at(state.round, 1)[0] * math.sqrt(state.clock()) / _SWAPS
            if draw < 1:
                upper = int(draw * (len(slots) - 1))
                slots[upper], slots[upper + 1] = slots[upper + 1], slots[upper]
        return [arm for _, arm in sorted(zip(slots, best_first, strict=True))]
