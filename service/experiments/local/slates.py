"""What a client could draw from one version of the allocation, and how likely each slate is."""

from collections.abc import Set
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import orjson

from service.core.allocation import Allocation

Document = dict[str, Any]
"""An allocation as it is stored and served; `api.responses.local.Allocation` has the fields."""

# A chance of 1 may be a rounding error away from it.
_CERTAIN = 1 - 1e-9


@lru_cache(maxsize=8)
def read_document(text: str) -> Document:
    """Callers share the result, and must not change it."""
    document: Document = orjson.loads(text)
    return document


@dataclass(slots=True)
class Side:
    """The policy's or the holdout's slates: `fixed` arms first, and then `drawn` ones.

    Arms are indices into the document's. `ranks` says, by slot, which of the drawn arms goes there.
    """

    fixed: list[int]
    drawn: Allocation | None
    ranks: list[int] | None = None

    def propensity(self, arm: int, slot: int) -> float:
        if slot < len(self.fixed):
            return float(self.fixed[slot] == arm)
        assert self.drawn is not None
        return self.drawn.propensity(
            arm, self.ranks[slot] if self.ranks else slot - len(self.fixed)
        )

    def chances(self) -> dict[int, float]:
        return dict.fromkeys(self.fixed, 1.0) | (self.drawn.chances if self.drawn else {})


class Slates:
    """`excluded` must leave enough arms."""

    def __init__(self, document: Document, excluded: Set[int]) -> None:
        self.plays: int = document["plays"]
        self.holdout_share: float = document["holdout_share"]
        self.policy = _policy(document, excluded)
        self.control = _control(document, excluded) if self.holdout_share else None
        self._certain = [
            {arm for arm, chance in side.chances().items() if chance >= _CERTAIN} if side else set()
            for side in (self.policy, self.control)
        ]

    def is_possible(self, arms: list[int], holdout: bool) -> bool:
        """Whether each arm can be in its slot, and none is missing that is always played."""
        side = self.control if holdout else self.policy
        return (
            side is not None
            and all(side.propensity(arm, slot) > 0 for slot, arm in enumerate(arms))
            and self._certain[holdout].issubset(arms)
        )

    def propensities(self, arms: list[int]) -> list[float]:
        share, control = self.holdout_share, self.control
        return [
            (1 - share) * self.policy.propensity(arm, slot)
            + (share * control.propensity(arm, slot) if control else 0.0)
            for slot, arm in enumerate(arms)
        ]

    def chances(self) -> dict[int, float]:
        """Of each arm's being in a decision, whichever side that falls on."""
        share = self.holdout_share
        chances = {arm: (1 - share) * chance for arm, chance in self.policy.chances().items()}
        for arm, chance in self.control.chances().items() if self.control else ():
            chances[arm] = chances.get(arm, 0.0) + share * chance
        return chances


def _policy(document: Document, excluded: Set[int]) -> Side:
    plays = document["plays"]
    order = [arm for arm in document["order"] if arm not in excluded]
    if document["status"] == "frozen":
        return Side(order[:plays], None)
    drawn = Allocation(
        document["raw_weights"],
        plays,
        shares=(max(document["min_share"], document["floor"]), document["max_share"]),
        order=order,
        mixing=document["mixing"],
    )
    return Side([], drawn, document["slot_ranks"])


def _control(document: Document, excluded: Set[int]) -> Side:
    """The holdout's arms, and for slots that they leave, any others alike."""
    plays, arms = document["plays"], document["arms"]
    index_of = {name: index for index, name in enumerate(arms)}
    named = (index_of[name] for name in document["holdout_arms"])
    fixed = [arm for arm in named if arm not in excluded][:plays]
    if len(fixed) == plays:
        return Side(fixed, None)
    others = Allocation(
        [1.0] * len(arms), plays - len(fixed), excluded={*excluded, *fixed}, mixing=1
    )
    return Side(fixed, others)
