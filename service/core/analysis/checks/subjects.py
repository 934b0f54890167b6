"""Checks on subjects who come more than once."""

from collections.abc import Iterator

from service.core.analysis.comparison import compare_each
from service.core.analysis.review import Review
from service.core.analysis.sums import Finding

_FEWEST_VISITS = 30
_MANY_VISITS, _SHARED_SHARE = 100, 0.05  # The share is of the number of subjects.
_LARGE_SHARE, _DECIDING_SHARE = 0.1, 0.5
_LARGE_SHIFT = 2.0  # In standard errors of the arm's mean.
_FALSE_ALARMS = 0.01  # Over all rivals and all looks.


def shared_subject(review: Review) -> Iterator[Finding]:
    """Many people seem to go by one name, and so count as one."""
    visits, subjects = review.setting.most_visits, review.sums.round
    if visits < max(_MANY_VISITS, _SHARED_SHARE * subjects):
        return
    leader, share = review.leaders[-1], visits / (visits + subjects)
    # Those people are as good as left out, and might have reversed a lead below their share.
    decides = review.margin(leader) < share * abs(review.estimates.adjusted[leader])
    yield Finding(
        "shared-subject",
        f"One of the {subjects:,} visitors has come back {visits:,} times. If that is a "
        "placeholder such as “undefined”, many people share one arm and count as one"
        f"{', which may decide the lead' if decides else ''}. Give each visitor an id of their "
        "own, and keep robots out.",
        bool(decides),
    )


def heavy_subject(review: Review) -> Iterator[Finding]:
    """One subject holds a large part of an arm's evidence."""
    arms, effects, heavy = review.sums.arms, review.estimates.effects, []
    for arm, known in review.sums.clusters.items():
        plays, count = known.busiest_plays, float(arms.counts[arm])
        if plays < _FEWEST_VISITS or not arms.active[arm]:
            continue
        share = plays / max(count, plays)
        if share >= _DECIDING_SHARE:
            heavy.append((True, share, plays, arm))
            continue
        shift = abs(known.busiest_total - plays * arms.means[arm]) / (count - plays)
        is_large = shift**2 * count * effects.counts[arm] > _LARGE_SHIFT**2 * effects.scatter[arm]
        if share >= _LARGE_SHARE or is_large:
            heavy.append((bool(2 * shift > review.margin(arm)), share, plays, arm))
    if not heavy:
        return
    decides, share, plays, arm = max(heavy)
    effect = "enough to decide the lead" if decides else "which makes its mean less certain"
    yield Finding(
        "heavy-subject",
        f"One visitor made {plays:,.0f} of the plays of {review.named([arm])} ({share:.0%}), "
        f"{effect}. If it is a robot or a test, keep it out. An experiment that counts each "
        "visitor once is safe from this.",
        decides,
    )


def uneven_returns(review: Review) -> Iterator[Finding]:
    """Subjects come back more often to one arm, so a mean by visit is not a mean by person."""
    cells, rivals, leader = review.sums.returns, review.rivals, review.leaders[-1]
    if not cells.total.any() or not rivals:
        return
    means, uneven = review.estimates.adjusted, []
    differences = compare_each(cells, rivals, leader, level=1 - _FALSE_ALARMS / len(rivals))
    for rival, found in zip(rivals, differences, strict=True):
        theirs, ours = (1 + returns for returns in found.means)
        is_proved = found.interval[0] > 0 or found.interval[1] < 0
        if is_proved and abs(theirs / ours - 1) > review.setting.tolerance:
            lead, lead_by_subject = (
                means[leader] - means[rival],
                means[leader] - means[rival] * theirs / ours,
            )
            uneven.append(
                (bool(lead_by_subject < lead / 2), abs(theirs - ours), rival, theirs, ours)
            )
    if not uneven:
        return
    decides, _, rival, theirs, ours = max(uneven)
    yield Finding(
        "uneven-returns",
        f"People visit {review.named([rival])} {theirs:.2f} times each, and "
        f"{review.named([leader])} {ours:.2f} times. The means are by visit, so they do not give "
        f"the {review.noun} of a person{', and that may decide the lead' if decides else ''}. To "
        "compare people, start an experiment that counts each visitor once.",
        decides,
    )
