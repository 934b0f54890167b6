"""Which arms the leaders have been shown to beat, with one error rate for all of them."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

from service.core.analysis.cmh import Comparison
from service.core.analysis.estimates import Estimates
from service.core.analysis.intervals import MISS_RATE, markov_bounds
from service.core.families.chains import Flags

_GO_BETWEENS = 3


def contenders(estimates: Estimates, leaders: list[int]) -> list[int]:
    """Active arms that might be better than a leader. None are left once the lead is clear.

    Where slots differ and every active arm leads, their order is what has to be shown.
    """
    bandit = estimates.bandit
    rivals = np.array([arm.usage.active for arm in bandit.arms])
    rivals[leaders] = False
    if rivals.any():
        claims = [(leader, rivals) for leader in reversed(leaders)]
    elif estimates.model.slots is not None:
        positions = np.arange(len(rivals))
        claims = [(arm, positions == after) for arm, after in pairwise(leaders)]
    else:
        return []
    # Retired arms count too, or retiring all but the luckiest would make its lead look sure.
    pairs = max(
        len(leaders) * (len(rivals) - len(leaders)), len(leaders) * (len(leaders) - 1) // 2, 1
    )
    beaten_by = _markov_test(estimates) if estimates.model.is_markov else _test(estimates, pairs)
    for leader, others in claims:
        beaten = beaten_by(leader)
        # An arm that was dropped before this leader came may have lost to one that lost to it.
        by_plays = np.argsort(-estimates.samples.counts * beaten, kind="stable")[:_GO_BETWEENS]
        for between in by_plays[beaten[by_plays]].tolist():
            if (others & ~beaten).any():
                beaten = beaten | beaten_by(between)
        if (others & ~beaten).any():
            return [int(arm) for arm in np.flatnonzero(others & ~beaten)]
    return []


def _test(estimates: Estimates, pairs: int) -> Callable[[int], Flags]:
    return cache(lambda arm: Comparison(estimates, arm).beaten(MISS_RATE / pairs))


def _markov_test(estimates: Estimates) -> Callable[[int], Flags]:
    """A wrong lead needs one of the arms' intervals to miss, on a side that is known beforehand."""
    observed = estimates.samples.lifetime_counts > 0
    lows, highs = markov_bounds(estimates, MISS_RATE * min(2 / len(observed), 1))
    return lambda arm: np.asarray(observed[arm] & observed & (highs < lows[arm]))
