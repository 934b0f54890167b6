"""`base-rate-moves`: the plain means mislead, though the verdict does not rest on them."""

from collections.abc import Iterator

from service.core.analysis.checks.missing_rewards import silent_arms
from service.core.analysis.review import Finding, Review


def base_rate_moves(review: Review) -> Iterator[Finding]:
    estimates = review.estimates
    if review.model.is_markov or estimates.current is not None or estimates.movement is None:
        return
    if review.setback or silent_arms(review):
        return  # Those checks say more about the same change.
    sign, moved = review.model.sign, estimates.movement
    yield Finding(
        "base-rate-moves",
        f"The base rate has moved between about {review.shown(sign * moved.lowest)} and "
        f"{review.shown(sign * moved.highest)}, so an arm's `mean` depends on when it was played. "
        "The leaders, the verdict and `adjusted_mean` compare arms within the same periods.",
    )
