"""`model-mismatch`, `overdispersed`, `streaks` and `model-limits`: rewards against their model."""

from collections.abc import Iterator

import numpy as np

from service.core.analysis.checks.missing_rewards import silent_arms
from service.core.analysis.model_check import contradicted_arms
from service.core.analysis.review import Finding, Review
from service.core.analysis.slots import is_additive


def model_limits(review: Review) -> Iterator[Finding]:
    for text in review.setting.model_warnings:
        yield Finding("model-limits", text)


def model_fit(review: Review) -> Iterator[Finding]:
    if review.setting.window is not None and silent_arms(review):
        return  # A run of defaults fits no model, and it is not the model that needs mending.
    if not review.model.is_markov:
        yield from _overdispersed(review)
        yield from _streaks(review)
    elif contradicted := contradicted_arms(review.bandit):
        remedy = (
            "Refit the model with `markov-bandit fit`, or let a new experiment learn the "
            "transitions by leaving them out."
        )
        yield Finding("model-mismatch", _contradiction(review, contradicted) + remedy, True)


def _overdispersed(review: Review) -> Iterator[Finding]:
    spread = review.estimates.spread
    if arms := [arm for arm in spread.overdispersed if review.bandit.arms[arm].usage.active]:
        times = float(np.sqrt(spread.dispersion[arms].max()))
        remedy = "leave out `sigma`" if is_additive(review.model) else "use the `amount` family"
        yield Finding(
            "overdispersed",
            f"The rewards of {review.named(arms)} are spread up to {times:,.1f} times as widely as "
            "the model allows. Intervals and the verdict are widened to match, but the policy may "
            f"settle too early: in a new experiment, {remedy}.",
        )


def _streaks(review: Review) -> Iterator[Finding]:
    estimates = review.estimates
    if estimates.streaks.are_evident:
        yield Finding(
            "streaks",
            "Rewards come in streaks, so they are not independent: it takes up to "
            f"{estimates.streaks.factors.max():,.1f} of them to tell as much as one. Intervals and "
            "the verdict are widened to match. A Markov model would let the policy allow for it.",
        )
        return
    # Sorted history, a moving base rate and slots all make independent rewards look linked.
    is_explained = estimates.strata.imported or estimates.movement or review.model.slots
    if not is_explained and (contradicted := contradicted_arms(review.bandit)):
        remedy = "The rewards are not independent; a Markov model would allow for that."
        yield Finding("model-mismatch", _contradiction(review, contradicted) + remedy)


def _contradiction(review: Review, arms: list[int]) -> str:
    return (
        f"The observed transitions of {review.named(arms)} contradict the model, so bounds and "
        "intervals may mislead. "
    )
