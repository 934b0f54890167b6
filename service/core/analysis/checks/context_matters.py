"""`context-matters`: arms are served to different contexts, so their means do not rank them."""

from collections.abc import Iterator

from service.core.analysis.review import Finding, Review
from service.core.policies.contextual.models import Models


def context_matters(review: Review) -> Iterator[Finding]:
    if not review.bandit.abilities.reads_context:
        return
    summary = review.bandit.statistic(Models).summary
    if summary and summary["varies"]:
        yield Finding(
            "context-matters",
            "No single winner is named, because the best arm seems to depend on the context. Each "
            "arm's mean comes from the contexts that it was chosen for, so the means do not rank "
            "the arms. See which arm suits whom in the report's section on context.",
            undermines=True,
        )
