"""Checks that a leader still gives what made it the leader."""

from collections.abc import Iterator

from service.core.analysis.review import Review
from service.core.analysis.sums import Finding


def leader_beaten(review: Review) -> Iterator[Finding]:
    """A frozen leader is worse than a rival, or has fallen below one."""
    if not review.setting.frozen or not (found := _beaten_leader(review)):
        return
    (leader, rival), means = found, review.estimates.adjusted
    proviso = ", unless every arm has become worse" if review.estimates.fall else ""
    yield Finding(
        "leader-beaten",
        f"The frozen leader {review.named([leader])} is beaten by {review.named([rival])}, with "
        f"{review.shown(means[leader])} against {review.shown(means[rival])}{proviso}. Unfreeze "
        "the experiment.",
        undermines=True,
    )


def leader_changed(review: Review) -> Iterator[Finding]:
    sums, fall = review.sums, review.estimates.fall
    change = fall or sums.confirmed
    if change is None or not sums.arms.active[change.arm] or any(leader_beaten(review)):
        return
    name, explores = review.named([change.arm]), sums.policy.abilities.explores_widely
    text = (
        f"The {review.noun} of {name} went from {review.shown(change.before)} to "
        f"{review.shown(change.after)} at about decision {change.round:,}. "
    )
    # Such a policy ranks by plain means, so it goes on serving the arm until those have turned.
    is_kept = (
        explores
        and (sums.arms.means[review.order] > sums.arms.means[change.arm]).sum() < sums.plays
    )
    if fall is None:
        is_over = review.is_proved or review.is_close or sums.round > 2 * change.round
        if is_over and not (is_kept and change.arm not in review.leaders):
            return
        text += (
            "The other arms did not change with it, so the report now uses only what came after. "
        )
    else:
        text += "Either that arm has changed, or all have. "
    if review.setting.frozen:
        text += "Unfreeze the experiment, to find the best arm again."
    elif is_kept:
        text += (
            "This policy weighs the whole past, and will keep serving it. Retire the arm if it is "
            "broken, or change the policy to “thompson”, which tests the others and adapts."
        )
    else:
        text += (
            "Check whether it is broken, and let the experiment run while the others are tested."
        )
    yield Finding("leader-changed", text, undermines=True)


def _beaten_leader(review: Review) -> tuple[int, int] | None:
    means, fall = review.estimates.adjusted, review.estimates.fall
    for leader in reversed(review.leaders):
        if review.margin(leader) >= 0:
            continue
        rival = max(
            review.rivals, key=lambda arm: (review.sums.arms.observations[arm] > 0, means[arm])
        )
        lead = review.contest.leads(rival).get(leader)
        if (fall is not None and fall.arm == leader) or (lead is not None and lead.least > 0):
            return leader, rival
    return None
