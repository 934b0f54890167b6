"""The check that arms are served to different contexts, so that their means do not rank them."""

from collections.abc import Iterator

from service.core.analysis.review import Review
from service.core.analysis.sums import Finding


def context_matters(review: Review) -> Iterator[Finding]:
    if review.sums.policy.context_matters:
        yield Finding(
            "context-matters",
            "No single winner is named, because the best arm seems to depend on the context. Each "
            "arm's mean comes from the contexts that it was chosen for, so the means do not rank "
            "the arms. See which arm suits whom in the report's section on context.",
            undermines=True,
        )
