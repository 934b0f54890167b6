"""`arm-down`: an arm that has worked, or should, is failing now."""

from collections.abc import Iterator

from service.core.analysis.review import Finding, Review
from service.core.policies.moving import MovingArms


def arm_down(review: Review) -> Iterator[Finding]:
    policy = review.bandit.slate_policy
    if not isinstance(policy, MovingArms) or not (arms := policy.down_arms(review.bandit)):
        return
    seems, its = ("seem", "their") if len(arms) > 1 else ("seems", "its")
    yield Finding(
        "arm-down",
        f"{review.named(arms)} {seems} to be down: {its} latest plays went badly, or got no "
        "answer, more often than chance explains. `mean` describes the past, and `current_mean` "
        "the present.",
        undermines=True,
    )
