"""The check that one value is so far from the others that it carries an arm's mean."""

from collections.abc import Iterator

from service.core.analysis.review import Review
from service.core.analysis.sums import Finding
from service.core.state import Decay
from service.core.statistics.extremes import Extreme

_SHARE_OF_SCATTER = 0.25
_FAR = 15.0  # Times the usual distance of a reward from its arm's mean, zeros left aside.
_FEWEST_OTHERS = 10


def outlier(review: Review) -> Iterator[Finding]:
    if not (suspects := _suspects(review)):
        return
    arms, effects = review.sums.arms, review.estimates.effects
    others = float(effects.freedom.sum()) - len(suspects)
    if others < _FEWEST_OTHERS:
        return
    rest = float(effects.scatter.sum()) - sum(scatter for scatter, _, _, _ in suspects)
    # Rounding may leave nothing of the rest, and rewards that never vary make any other far.
    usual = (rest if rest > 0 else 1e-4 * float(effects.counts @ arms.means**2)) / others
    found = [
        (bool(2 * abs(pull) > review.margin(arm)), scatter, arm, extreme.round, extreme)
        for scatter, pull, arm, extreme in suspects
        if scatter > _FAR**2 * usual and arms.active[arm]
    ]
    if not found:
        return
    decides, _, arm, _, extreme = max(found, key=lambda entry: entry[:4])
    source = "in imported history"
    if extreme.decided_at is not None:
        decision = review.setting.name_decision(extreme.round, extreme.decided_at)
        source = f"for decision {decision} (round {extreme.round})"
    effect = "enough to decide the lead" if decides else "which makes its mean less certain"
    text = (
        f"One {review.noun} of {review.named([arm])}, {review.shown(extreme.score)} {source}, is "
        f"far from all the others, {effect}. If it is a mistake or a one-off, start an experiment "
        "on amounts with a cap."
    )
    yield Finding("outlier", text, decides)


def _suspects(review: Review) -> list[tuple[float, float, int, Extreme]]:
    """Values that make up much of their arm's scatter, with what each adds to that and the mean."""
    sums, suspects = review.sums, []
    effects, decay = review.estimates.effects, Decay(sums.half_life)
    for arm, extremes in sums.extremes.items():
        count, mean = float(effects.counts[arm]), float(sums.arms.means[arm])
        for extreme in extremes:
            weight, gap = decay.weight(extreme.round, sums.round), extreme.score - mean
            if count - weight >= 1 and extreme.round >= sums.stale_before:
                scatter = weight * gap * gap * count / (count - weight)
                if scatter > _SHARE_OF_SCATTER * effects.scatter[arm]:
                    suspects.append((scatter, weight * gap / count, arm, extreme))
    return suspects
