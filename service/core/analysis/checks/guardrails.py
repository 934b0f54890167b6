"""Checks that keep an arm from winning unless it is proved to keep its guardrails."""

from collections.abc import Iterable, Iterator

from service.core.analysis.review import Review
from service.core.analysis.sums import Finding


def guardrail_breached(review: Review) -> Iterator[Finding]:
    breached = review.setting.breached
    if not (arms := sorted(breached)):
        return
    is_served = any(arm in review.order for arm in arms)
    it = "them" if len(arms) > 1 else "it"
    yield Finding(
        "guardrail-breached",
        f"{review.named(arms)} did more harm than the guardrail on "
        f"{_listed(name for arm in arms for name in breached[arm])} allows, and cannot win. "
        + (
            f"Retire {it}, or loosen the guardrail if the harm is acceptable."
            if is_served
            else f"Nobody gets {it} any more. Add a mended version as a new arm."
        ),
        undermines=any(arm in breached for arm in review.leaders),
    )


def guardrail_unproved(review: Review) -> Iterator[Finding]:
    """Raised only once nothing else stands between the leaders and a verdict."""
    unproved = review.setting.unproved
    arms = [arm for arm in review.leaders if unproved.get(arm)]
    if arms and (review.is_proved or review.is_close):
        yield Finding(
            "guardrail-unproved",
            f"The {review.noun} favours {review.named(arms)}, but the guardrail on "
            f"{_listed(name for arm in arms for name in unproved[arm])} is not yet proved to "
            "hold. Keep the experiment running with the control in play, or loosen the guardrail.",
            undermines=True,
        )


def _listed(metrics: Iterable[str]) -> str:
    return " and ".join(f"“{name}”" for name in dict.fromkeys(metrics))
