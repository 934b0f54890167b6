"""`leader-beaten`: a leader has of late been giving clearly less than a rival."""

from collections.abc import Iterator

from service.core.analysis.review import Finding, Review

_BEATEN_BELOW = 0.01  # The probability of being best, as a share of an even chance.


def leader_beaten(review: Review) -> Iterator[Finding]:
    bandit, found, is_frozen = review.bandit, review.setback, bool(review.setting.frozen)
    if found is not None:
        leader, rival = review.named([found.leader]), review.named([found.rival])
        figures = f"{review.shown(found.leader_mean)} against {review.shown(found.rival_mean)}"
        text = (
            f"The frozen leader {leader} is beaten by {rival}, with {figures}, unless every arm "
            "has become worse. Resume the experiment."
            if is_frozen
            else f"The latest rewards of {leader} are worse than those of {rival}, with {figures}. "
            "The base rate or an arm has changed; a `min_share` keeps both in play, to show which."
        )
        yield Finding("leader-beaten", text, undermines=True)
    elif is_frozen and review.rivals and bandit.observed_arms == bandit.active_arms:
        least = _BEATEN_BELOW * 2 * bandit.plays / bandit.active_arms
        if beaten := [arm for arm in review.leaders if review.probabilities[arm] < least]:
            text = f"The frozen leader {review.named(beaten)} is beaten. Resume the experiment."
            yield Finding("leader-beaten", text, undermines=True)
