"""What a client could draw from one version of the allocation, and how likely each slate is.

Arms here are indices into the document's `arms`.
"""

from collections.abc import Set
from functools import lru_cache
from typing import Any

import orjson

from service.core.allocation import Allocation, Shares, with_holdout
from service.core.decision import NOBODY

Document = dict[str, Any]
"""A version of the allocation. `api.responses.local.Allocation` describes the fields."""

# A chance of 1 may be a rounding error away from it.
_CERTAIN = 1 - 1e-9


@lru_cache(maxsize=8)
def read_document(text: str) -> Document:
    """Callers share the result, and must not change it."""
    document: Document = orjson.loads(text)
    return document


def policy_allocation(document: Document, excluded: Set[int] = NOBODY) -> Allocation:
    """What a decision outside the holdout is drawn from."""
    weights, plays, order = document["raw_weights"], document["plays"], document["order"]
    if document["status"] in ("frozen", "shipped"):
        return Allocation(weights, plays, excluded=excluded, first=order)
    bounds = (document["min_share"], document["max_share"])
    return Allocation(
        weights,
        plays,
        excluded=excluded,
        shares=Shares.given(*(dict(enumerate(x)) if isinstance(x, list) else x for x in bounds)),
        floor=document["floor"],
        order=order,
        mixing=document["mixing"],
        slot_ranks=document["slot_ranks"],
    )


class Slates:
    """Both sides of one version. `excluded` must leave enough arms."""

    def __init__(self, document: Document, excluded: Set[int]) -> None:
        self.plays: int = document["plays"]
        self.holdout_share: float = document["holdout_share"]
        self.policy, self.control = policy_allocation(document, excluded), None
        if self.holdout_share:
            index_of = {name: index for index, name in enumerate(document["arms"])}
            named = [index_of[name] for name in document["holdout_arms"]]
            self.control = Allocation.control(named, len(index_of), self.plays, excluded)
        self._certain = [
            {arm for arm, chance in side.chances.items() if chance >= _CERTAIN} if side else set()
            for side in (self.policy, self.control)
        ]

    def is_possible(self, arms: list[int], holdout: bool) -> bool:
        """Whether each arm can be in its slot, and none is missing that is always played."""
        side = self.control if holdout else self.policy
        return (
            side is not None
            and all(chance > 0 for chance in side.propensities(arms))
            and self._certain[holdout].issubset(arms)
        )

    def propensities(self, arms: list[int]) -> list[float]:
        chances, control = self.policy.propensities(arms), self.control
        return with_holdout(self.holdout_share, chances, control, arms) if control else chances

    def chances(self) -> dict[int, float]:
        """Of each arm's being in a decision, whichever side that falls on."""
        share = self.holdout_share
        chances = {arm: (1 - share) * chance for arm, chance in self.policy.chances.items()}
        for arm, chance in self.control.chances.items() if self.control else ():
            chances[arm] = chances.get(arm, 0.0) + share * chance
        return chances
