"""`outlier`: one reward is so far from the others that it carries an arm's mean."""

from collections.abc import Iterator

from service.core.analysis.review import Finding, Review
from service.core.analysis.slots import is_additive
from service.core.statistics.extremes import Extreme, Extremes

_SHARE_OF_SCATTER = 0.25
_FAR = 15.0  # Times the usual distance of a reward from its arm's mean, zeros left aside.
_FEWEST_OTHERS = 10


def outlier(review: Review) -> Iterator[Finding]:
    if review.model.rewards:
        return
    estimates = review.estimates
    samples, spread, suspects = estimates.samples, estimates.spread, _suspects(review)
    cells = estimates.strata.cells
    rewards = spread.counts if is_additive(review.model) else estimates.strata.by_arm(cells.nonzero)
    others = float(rewards.sum()) - len(suspects)
    if not suspects or others < _FEWEST_OTHERS:
        return
    rest = float(spread.total_scatter.sum()) - sum(scatter for scatter, _, _ in suspects)
    # Rounding may leave nothing of the rest, and rewards that never vary make any other far.
    usual = max(
        rest / others, 1e-4 * float(spread.counts @ samples.means**2) / others * (rest <= 0)
    )
    found = []
    for scatter, arm, extreme in suspects:
        if scatter > _FAR**2 * usual and review.bandit.arms[arm].usage.active:
            pull = review.bandit.weight(extreme.round) * (extreme.score - samples.means[arm])
            decides = bool(2 * abs(pull) / samples.counts[arm] > review.margin(arm))
            found.append((decides, scatter, arm, extreme.round, extreme))
    if found:
        decides, _, arm, _, extreme = max(found, key=lambda entry: entry[:4])
        yield Finding("outlier", _text(review, arm, extreme, decides), decides)


def _suspects(review: Review) -> list[tuple[float, int, Extreme]]:
    """Learned rewards that make up much of their arm's scatter, with how much each adds."""
    estimates, bandit = review.estimates, review.bandit
    means, counts = estimates.samples.means.tolist(), estimates.spread.counts.tolist()
    scatters, suspects = estimates.spread.total_scatter.tolist(), []
    for arm, extremes in estimates.kept(Extremes).arms.items():
        latest = bandit.arms[arm].evidence.latest
        for extreme in extremes:
            is_learned = extreme.decided_at is None or (latest and extreme.round <= latest.round)
            weight, others = (
                bandit.weight(extreme.round),
                counts[arm] - bandit.weight(extreme.round),
            )
            if is_learned and others >= 1:
                scatter = weight * (extreme.score - means[arm]) ** 2 * counts[arm] / others
                if scatter > _SHARE_OF_SCATTER * scatters[arm]:
                    suspects.append((scatter, arm, extreme))
    return suspects


def _text(review: Review, arm: int, extreme: Extreme, decides: bool) -> str:
    source = "in imported history"
    if extreme.decided_at is not None:
        decision = review.setting.name_decision(extreme.round, extreme.decided_at)
        source = f"for decision {decision} (round {extreme.round})"
    effect = "enough to decide the lead" if decides else "which makes its mean less certain"
    return (
        f"One reward of {review.named([arm])}, {review.shown(extreme.score)} {source}, is far "
        f"from all the others, {effect}. If it is a mistake or a one-off, use the `amount` family "
        "with a `cap` in a new experiment."
    )
