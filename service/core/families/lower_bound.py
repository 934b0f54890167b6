"""The regret that no uniformly good policy can avoid (the paper's Theorem 3)."""

import math
from collections.abc import Iterable

from service.core.errors import InvalidModel
from service.core.families.base import Family


def lower_bound_constant(family: Family, means: Iterable[float], plays: int) -> float:
    """The C of C·ln T: over arms below the weakest of the `plays` best, gap ÷ divergence."""
    ranked = sorted(map(float, means), reverse=True)
    if not 1 <= plays <= len(ranked):
        raise InvalidModel(f"plays must be from 1 to the number of arms, {len(ranked)}")
    weakest = ranked[plays - 1]
    terms = [
        (weakest - mean, family.divergence(mean, weakest)) for mean in ranked if mean < weakest
    ]
    return math.fsum(gap / divergence if divergence else math.inf for gap, divergence in terms)
