"""The check that an arm which has worked, or should, is failing now."""

from collections.abc import Iterator

from service.core.analysis.review import Review
from service.core.analysis.sums import Finding


def arm_down(review: Review) -> Iterator[Finding]:
    if not (arms := review.sums.policy.down):
        return
    seems, its, it = ("seem", "their", "them") if len(arms) > 1 else ("seems", "its", "it")
    yield Finding(
        "arm-down",
        f"{review.named(arms)} {seems} to be down: {its} latest plays went badly, or got no "
        f"answer, more often than chance explains. Repair or retire {it}, and check that {its} "
        f"results are being reported. Meanwhile the policy only probes {it} now and then.",
        undermines=True,
    )
