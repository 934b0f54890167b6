"""`heavy-subject`: one subject holds a large part of an arm's evidence."""

from collections.abc import Iterator

from service.core.analysis.review import Finding, Review
from service.core.statistics.subjects import Subjects

_FEWEST_PLAYS = 30
_LARGE_SHARE, _DECIDING_SHARE = 0.1, 0.5
_LARGE_SHIFT = 2.0  # In standard errors of the arm's mean.


def heavy_subject(review: Review) -> Iterator[Finding]:
    estimates = review.estimates
    samples, heavy = estimates.samples, []
    for arm, known in estimates.kept(Subjects).now().items():
        plays, count = known.busiest_plays, float(samples.counts[arm])
        if plays < _FEWEST_PLAYS or not review.bandit.arms[arm].usage.active:
            continue
        share = plays / max(count, plays)
        if share >= _DECIDING_SHARE:
            heavy.append((True, share, plays, arm))
            continue
        shift = abs(known.busiest_total - plays * samples.means[arm]) / (count - plays)
        if share >= _LARGE_SHARE or shift * shift * count > _LARGE_SHIFT**2 * _variance(
            review, arm
        ):
            heavy.append((bool(2 * shift > review.margin(arm)), share, plays, arm))
    if not heavy:
        return
    decides, share, plays, arm = max(heavy)
    effect = "enough to decide the lead" if decides else "which makes its mean less certain"
    yield Finding(
        "heavy-subject",
        f"One subject made {plays:,.0f} of the plays of {review.named([arm])} ({share:.0%}), "
        f'{effect}. If it is a robot or a test, keep it out; `"unit": "subject"` counts each '
        "subject once.",
        decides,
    )


def _variance(review: Review, arm: int) -> float:
    samples = review.estimates.samples
    if review.model.rewards:
        scatter = samples.state_counts[arm] @ (samples.rewards - samples.means[arm]) ** 2
    else:
        scatter = review.estimates.spread.total_scatter[arm]
    return float(scatter / samples.counts[arm])
