"""Checks on what the policy has found, and on how it spends its plays."""

from collections.abc import Iterator

from service.core.analysis.review import Review
from service.core.analysis.sums import Finding

_FEWEST_OBSERVATIONS = 5_000
_UNLIKELY = 0.1  # The probability of being best, as a share of an even chance.
_STILL_PLAYED = 0.4  # As a share of an even split.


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


def context_matters(review: Review) -> Iterator[Finding]:
    if review.sums.policy.context_matters:
        yield Finding(
            "context-matters",
            "No single winner is named, because the best arm seems to depend on the context. Each "
            "arm's mean comes from the contexts that it was chosen for, so the means do not rank "
            "the arms. See which arm suits whom in the report's section on context.",
            undermines=True,
        )


def slow_policy(review: Review) -> Iterator[Finding]:
    """The paper's policies are still spreading plays over arms that are behind."""
    sums, arms = review.sums, review.sums.arms
    if not sums.policy.abilities.explores_widely or sums.policy.has_shares or sums.suspected:
        return
    if review.setting.frozen or arms.turns.max() * sums.plays < _FEWEST_OBSERVATIONS:
        return
    even = sums.plays / len(review.order)

    def is_wasted(arm: int) -> bool:
        issued = arms.plays[arm] - sums.reporting[arm].imported
        is_played = issued > 0 and issued >= _STILL_PLAYED * even * arms.turns[arm]
        return bool(is_played and review.probabilities[arm] < _UNLIKELY * even)

    if wasted := [arm for arm in reversed(review.rivals) if is_wasted(arm)]:
        yield Finding(
            "slow-policy",
            f"The policy has given many plays to {review.named(wasted)}, though unlikely to be "
            f"best. It explores for long when rates are low or {review.noun}s come in batches. "
            "Change the policy to “thompson”, which keeps the evidence and wastes less.",
        )
