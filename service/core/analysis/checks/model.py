"""Checks that the values behave as their model says."""

from collections.abc import Iterator

import numpy as np

from service.core.analysis.model_check import contradicted_arms
from service.core.analysis.review import Review
from service.core.analysis.silence import silent_arms
from service.core.analysis.sums import Finding

_BEYOND_DOUBT = 6.0  # In standard errors.
_WORTH_A_WARNING = 1.3  # Times the family's variance.


def model_fit(review: Review) -> Iterator[Finding]:
    sums = review.sums
    if review.setting.window is not None and silent_arms(sums, review.setting):
        return  # A run of defaults fits no model, and it is not the model that needs mending.
    if not review.model.is_markov:
        yield from _overdispersed(review)
        yield from _streaks(review)
    elif contradicted := contradicted_arms(sums):
        remedy = (
            "Refit the model in place from a recent log, with the fit command's refit option. If "
            "that finds that the arms differ in more than their means, no shared model will fit: "
            "have it learn the dynamics instead, which keeps all that was learned."
        )
        yield Finding("model-mismatch", _contradiction(review, contradicted) + remedy, True)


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


def _overdispersed(review: Review) -> Iterator[Finding]:
    model, estimates = review.model, review.estimates
    if model.family is None or not estimates.is_spread_estimated:
        return
    cells, arms, own = estimates.cells, review.sums.arms, estimates.effects.own_dispersion
    guilty = arms.active & estimates.exceed_family(_BEYOND_DOUBT) & (own > _WORTH_A_WARNING)
    # A step in the base rate adds scatter to its period, but only one large step.
    allowed = 2 * cells.links * estimates.family.variances(cells.total / cells.count)
    guilty &= cells.by_arm(cells.steps - (1 + _WORTH_A_WARNING) / 2 * allowed, len(own)) >= 0
    if guilty.any():
        remedy = "leave the spread to be learned" if model.is_additive else "treat them as amounts"
        yield Finding(
            "overdispersed",
            f"The {review.noun}s of {review.named(np.flatnonzero(guilty).tolist())} are spread up "
            f"to {own[guilty].max() ** 0.5:,.1f} times as widely as the model allows. Intervals "
            "and the verdict are widened to match, but the policy may settle too early: in a new "
            f"experiment, {remedy}.",
        )


def _streaks(review: Review) -> Iterator[Finding]:
    effects, sums = review.estimates.effects, review.sums
    if effects.streaks_are_evident:
        yield Finding(
            "streaks",
            f"The {review.noun}s come in streaks, so they are not independent: it takes up to "
            f"{effects.streak_factors.max():,.1f} of them to tell as much as one. Intervals and "
            "the verdict are widened to match. A Markov model would let the policy allow for it.",
        )
        return
    # Each of these makes independent rewards look linked.
    is_explained = any(known.imported for known in sums.reporting) or review.model.slots
    has_changed = effects.movement or sums.suspected or sums.confirmed or sums.cells.allowed.any()
    if not is_explained and not has_changed and (contradicted := contradicted_arms(sums)):
        remedy = f"The {review.noun}s are not independent; a Markov model would allow for that."
        yield Finding("model-mismatch", _contradiction(review, contradicted) + remedy)


def _contradiction(review: Review, arms: list[int]) -> str:
    return (
        f"The observed transitions of {review.named(arms)} contradict the model, so bounds and "
        "intervals may mislead. "
    )
