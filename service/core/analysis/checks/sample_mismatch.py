"""Uploaded decisions that do not fit the probabilities that they were drawn with."""

from collections.abc import Iterator

from service.core.analysis.review import Finding, Review
from service.core.statistics.sample_counts import HOLDOUT, SampleCounts


def sample_mismatch(review: Review) -> Iterator[Finding]:
    mismatch = review.estimates.kept(SampleCounts).mismatch()
    if mismatch is None:
        return
    arm, logged, expected = mismatch
    who = "The holdout" if arm == HOLDOUT else review.named([arm])
    text = (
        f"{who} is in {logged:,} of the local decisions, where their probabilities call for about"
        f" {expected:,.0f}. Clients lose or alter some decisions more than others, as when one arm"
        " crashes a page before the upload, so the arms cannot be compared. Mend that, and start a"
        " new experiment."
    )
    yield Finding("sample-mismatch", text, undermines=True)
