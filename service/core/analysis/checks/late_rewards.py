"""The check that the window closes before a good part of the rewards have come."""

import math
from collections.abc import Iterator
from itertools import accumulate, zip_longest

from service.core.analysis.review import Review
from service.core.analysis.sums import Finding
from service.core.statistics.lateness import Late

_FEWEST = 10
_LARGE_SHARE = 0.05
_TO_CATCH = 0.99
_CHANCE = 2.0  # In standard errors.


def late_rewards(review: Review) -> Iterator[Finding]:
    lateness = review.sums.lateness
    most_first = sorted(lateness, key=lambda arm: -lateness[arm].count)
    arms = [arm for arm in most_first if _matters(review, arm, lateness[arm])]
    if not arms:
        return
    delays = zip_longest(*(lateness[arm].delays for arm in arms), fillvalue=0.0)
    caught = list(accumulate(map(sum, delays)))
    bucket = next(index for index, count in enumerate(caught) if count >= _TO_CATCH * caught[-1])
    decides = _could_decide(review)
    worth = review.shown(sum(lateness[arm].total for arm in arms))
    yield Finding(
        "late-rewards",
        f"{caught[-1]:,.0f} {review.noun}s of {review.named(arms)} ({worth} in all) came after the "
        f"window had closed, and were not learned from"
        f"{', which may decide the lead' if decides else ''}. A window of {_spoken(2**bucket)} "
        f"would have caught {caught[bucket]:,.0f} of them.",
        decides,
    )


def _spoken(seconds: int) -> str:
    """Rounded up."""
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{math.ceil(seconds / length):,} {unit}"
    return f"{seconds} seconds" if seconds > 1 else "a second"


def _matters(review: Review, arm: int, late: Late) -> bool:
    """Whether the late rewards are worth a good part of what came in time, beyond the default."""
    arms, default = review.sums.arms, review.setting.default_score
    if late.count < _FEWEST or not arms.active[arm]:
        return False
    in_time = float(arms.counts[arm] * (arms.means[arm] - default))
    return abs(late.total - late.count * default) > _LARGE_SHARE * abs(in_time)


def _could_decide(review: Review) -> bool:
    """Whether the late rewards would close half of some rival's gap, by more than chance."""
    counts, means = review.sums.arms.counts, review.estimates.adjusted

    def with_late(arm: int, side: int) -> float:
        late = review.sums.lateness.get(arm) or Late()
        gain = (late.total - late.count * review.setting.default_score) / max(counts[arm], 1.0)
        doubt = _CHANCE * abs(gain) / math.sqrt(max(late.count, 1.0))
        return float(means[arm] / 2 + gain + side * doubt)

    weakest = min(with_late(leader, 1) for leader in review.leaders)
    return any(with_late(rival, -1) > weakest for rival in review.rivals if counts[rival])
