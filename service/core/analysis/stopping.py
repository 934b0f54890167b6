"""When to stop: whether the leaders are proved best, or whether stopping would lose little.

Both rules read only the differences of `comparison.py`. docs/mathematics.md derives them.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from service.core.analysis.comparison import LEVEL, Difference
from service.core.families.base import Floats
from service.core.statistics.cells import ratio

_GO_BETWEENS = 3

Versus = Callable[[int, float], list[Difference]]
"""Every arm less the given one, in the user's units, with intervals at the given level."""


class Lead(NamedTuple):
    """By how much one arm is better than another: the estimate, and the least that it can be."""

    estimate: float
    least: float
    variance: float


def pair_level(arms: int, plays: int) -> float:
    """Bonferroni's, over the pairs of a leader and a rival, or of two leaders if those are more."""
    pairs = max(plays * (arms - plays), plays * (plays - 1) // 2, 1)
    return 1 - (1 - LEVEL) / pairs


def loss_share(difference: Floats | float, variance: Floats | float, allowed_loss: float) -> Floats:
    """The most of `allowed_loss` that stopping can lose to one rival, whatever its true mean.

    If the rival is better by δ, the data are exp(2δ·difference / variance) times less likely than
    with the two means swapped. The loss beyond what is allowed, times that ratio, is at its largest
    exp(−1 − x) / x of what is allowed, where x = 2·allowed·difference / variance.
    """
    x = np.maximum(ratio(2 * allowed_loss * difference, variance), 1e-9)
    return np.asarray(np.exp(-1 - x) / x)


class Contest:
    """The leaders against their rivals.

    `observations` has an entry for every arm. Retired arms count among the pairs, or retiring all
    but the luckiest would make its lead look sure. `sign` is −1 if lower values are better. If
    `is_ordered`, slots differ, and the order of the leaders matters.
    """

    def __init__(
        self,
        versus: Versus,
        leaders: Sequence[int],
        rivals: Sequence[int],
        observations: Floats,
        sign: float = 1.0,
        is_ordered: bool = False,
    ) -> None:
        self._versus, self._observations, self._sign = versus, observations, sign
        self._leaders, self._rivals, self._is_ordered = leaders, rivals, is_ordered
        self._level = pair_level(len(observations), len(leaders))
        self._leads: dict[int, dict[int, Lead]] = {}

    @cached_property
    def contenders(self) -> list[int]:
        """Arms that might be better than a leader. None are left once the lead is `clear`.

        Where there are no rivals, it is the leaders' order that has to be shown.
        """
        claims = [(leader, self._rivals) for leader in reversed(self._leaders)]
        if self._is_ordered and not self._rivals:
            claims = [(leader, [after]) for leader, after in pairwise(self._leaders)]
        unbeaten = (self._unbeaten(leader, others) for leader, others in claims)
        return next(filter(None, unbeaten), [])

    def is_close(self, allowed_loss: float, scores: Floats) -> bool:
        """Whether to stop the first time that this holds loses under `allowed_loss` on average.

        A lead counts for no more than the gap in `scores`, which rest on all plays. A policy acts
        on those, so the runs in which it lets a verdict come soon would otherwise lose more.
        """
        lost = 0.0
        for place, leader in reversed(list(enumerate(self._leaders))):
            behind = self._leaders[place + 1 :] if self._is_ordered else ()
            for rival in self._unbeaten(leader, [*behind, *self._rivals]):
                if (lead := self.leads(leader).get(rival)) is None:
                    return False
                if lead.least <= -allowed_loss:  # Otherwise arms that tie could never be close.
                    gap = min(lead.estimate, scores[leader] - scores[rival])
                    lost += float(loss_share(gap, lead.variance, allowed_loss))
                if lost > 1:
                    return False
        return True

    def leads(self, arm: int) -> dict[int, Lead]:
        """Over each arm that it has met."""
        if arm not in self._leads:
            sign = -self._sign
            self._leads[arm] = {
                other: Lead(
                    sign * found.estimate, min(sign * end for end in found.interval), found.variance
                )
                for other, found in enumerate(self._versus(arm, self._level))
                if found.estimate is not None
            }
        return self._leads[arm]

    def _unbeaten(self, leader: int, others: Sequence[int]) -> list[int]:
        """An arm that was dropped before this leader came may have lost to one that lost to it."""
        if not others:
            return []
        beaten = self._beaten_by(leader)
        most_played = sorted(beaten, key=lambda arm: (-self._observations[arm], arm))
        for between in most_played[:_GO_BETWEENS]:
            if not beaten.issuperset(others):
                beaten |= self._beaten_by(between)
        return [arm for arm in others if arm not in beaten]

    def _beaten_by(self, arm: int) -> set[int]:
        return {other for other, lead in self.leads(arm).items() if lead.least > 0}
