"""The check that plain means mislead, though the verdict does not rest on them."""

from collections.abc import Iterator

from service.core.analysis.review import Review
from service.core.analysis.silence import silent_arms
from service.core.analysis.sums import Finding


def base_rate_moves(review: Review) -> Iterator[Finding]:
    if not review.sums.policy.abilities.comparable_means:
        return
    moved = review.estimates.effects.movement
    if moved is None or review.estimates.fall or silent_arms(review.sums, review.setting):
        return  # Other checks say more about such a change.
    lowest, highest = (moved.lowest, moved.highest)[:: int(review.model.sign)]
    yield Finding(
        "base-rate-moves",
        f"The base rate has moved between about {review.shown(lowest)} and "
        f"{review.shown(highest)}, so an arm's plain mean depends on when it was played. Read the "
        "adjusted means: like the leaders and the verdict, they compare arms at the same times.",
    )
