"""When to stop: whether the leaders are proved best, or whether stopping would lose little.

Both rules read only the differences of `comparison.py`. docs/mathematics.md derives them.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from service.core.analysis.comparison import LEVEL, Difference
from service.core.families.base import Floats
from service.core.statistics.cells import ratio

_GO_BETWEENS = 3

Against = Callable[[int, Sequence[int], float], list[Difference]]
"""An arm's score less each of some others', with intervals at the given level."""


def pair_level(arms: int, plays: int) -> float:
    """Bonferroni's, over the pairs of a leader and a rival, or of two leaders if those are more."""
    pairs = max(plays * (arms - plays), plays * (plays - 1) // 2, 1)
    return 1 - (1 - LEVEL) / pairs


def loss_share(difference: Floats, variance: Floats, allowed_loss: Floats | float) -> Floats:
    """The most of `allowed_loss` that stopping can lose to one rival, whatever its true mean.

    If the rival is better by δ, the data are exp(2δ·difference / variance) times less likely than
    with the two means swapped. The loss beyond what is allowed, times that ratio, is at its largest
    exp(−1 − x) / x of what is allowed, where x = 2·allowed·difference / variance.
    """
    x = np.maximum(ratio(2 * allowed_loss * difference, variance), 1e-9)
    return np.asarray(np.exp(-1 - x) / x)


class Contest:
    """The leaders against their rivals.

    `arms` counts retired arms too, or retiring all but the luckiest would make its lead look sure.
    If `is_ordered`, slots differ, and the order of the leaders matters.
    """

    def __init__(
        self,
        against: Against,
        leaders: Sequence[int],
        rivals: Sequence[int],
        observations: Floats,
        is_ordered: bool = False,
    ) -> None:
        self._against, self._observations = against, observations
        self._leaders, self._rivals, self._is_ordered = leaders, rivals, is_ordered
        self._level = pair_level(len(observations), len(leaders))
        self._differences: dict[int, dict[int, Difference]] = {}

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

    def is_close(self, allowed_loss: float) -> bool:
        """Whether to stop the first time that this holds loses under `allowed_loss` on average."""
        lost = 0.0
        for place, leader in reversed(list(enumerate(self._leaders))):
            behind = self._leaders[place + 1 :] if self._is_ordered else ()
            for rival in self._unbeaten(leader, [*behind, *self._rivals]):
                found = self._from(leader)[rival]
                if found.estimate is None:
                    return False
                # Without this, arms that tie exactly would never be close.
                if found.interval[0] <= -allowed_loss:
                    estimate, variance = np.array([found.estimate, found.variance])
                    lost += float(loss_share(estimate, variance, allowed_loss))
                if lost > 1:
                    return False
        return True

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
        return {other for other, found in self._from(arm).items() if found.interval[0] > 0}

    def _from(self, arm: int) -> dict[int, Difference]:
        if arm not in self._differences:
            others = [other for other in range(len(self._observations)) if other != arm]
            found = self._against(arm, others, self._level)
            self._differences[arm] = dict(zip(others, found, strict=True))
        return self._differences[arm]
