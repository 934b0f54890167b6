"""How many decisions a verdict takes: before an experiment begins, and from where it stands."""

import math
from bisect import bisect_left
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import ndtr

from service.core.analysis.comparison import Scale, boundary, compare
from service.core.analysis.stopping import loss_share, pair_level
from service.core.errors import InvalidModel
from service.core.families.base import Floats
from service.core.statistics.cells import Cells

LIKELY = 0.8
"""The share of experiments that have their verdict by the time that is forecast."""

MOST_DECISIONS = 10**13
MOST_ARMS = 16
"""That `remaining` follows. Its cost grows with them."""

_PATHS = 100
_USUAL_LIFT = 0.05  # The spread of true means, as a share of them, until the data show more.
_GROWTH = np.geomspace(0.02, 1000, 80)  # The decisions to come, over those so far.


def plan(mean: float, lift: float, sd: float | None = None, arms: int = 2) -> int:
    """The decisions by which an even split is `clear` in 80% of experiments.

    One arm has `mean` times 1 + `lift`, and the others have `mean`. Without `sd`, the means are
    rates of rewards that are 0 or 1. With it, positive means are taken for those of amounts.

    >>> round(plan(0.05, 0.2), -3)
    31000
    """
    means = np.array([mean * (1 + lift), mean])
    variances = means * (1 - means) if sd is None else np.full(2, sd * sd)
    scale: Scale = "rate" if sd is None else "amount" if means.min() > 0 else "real"
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)

    def is_enough(decisions: int) -> bool:
        count = decisions / arms
        expected = replace(
            Cells.of([0, 1], means),
            count=np.full(2, count),
            total=count * means,
            scatter=(count - 1) * variances,
        )
        low, high = compare(expected, 0, 1, level=pair_level(arms, 1), scale=scale).interval
        gap, (ours, theirs) = means[0] - means[1], np.sqrt(variances / count)
        # An experiment may have been clear at an earlier look, which with looks at every moment is
        # worth variance / gap. Half of that is taken, for a look every day or so.
        margin = (low if gap > 0 else -high) + (ours * ours + theirs * theirs) / abs(2 * gap)
        if low == -math.inf or abs(gap) < math.hypot(ours, theirs):
            return False
        beats_all = ndtr((margin + ours * nodes) / theirs) ** (arms - 1)
        return float(weights @ beats_all / weights.sum()) >= LIKELY

    if not is_enough(MOST_DECISIONS):
        raise InvalidModel(f"so small a lift would take over {MOST_DECISIONS:,} decisions")
    return bisect_left(range(MOST_DECISIONS), True, lo=2 * arms, key=is_enough)


def remaining(
    means: Floats,
    variances: Floats,
    counts: Floats,
    growth: Floats,
    plays: int,
    level: float,
    allowed_loss: float,
) -> float | None:
    """The decisions still to come until `clear` or `close` is likely, over those made so far.

    Each arm's mean has that variance and rests on that many observations. These grow by `growth`
    times themselves whenever the decisions so far are made again. The true means are drawn from
    what is known of them, and the two stopping rules are applied along each simulated future.
    """
    more = 1 + _GROWTH[:, None] * growth
    spreads = variances / more
    noise = _noise()[..., : len(means)]
    # Early gaps are mostly chance, so they are shrunk by empirical Bayes.
    common = float(np.average(means, weights=1 / variances))
    apart = max(float(means.var(ddof=1) - variances.mean()), (_USUAL_LIFT * common) ** 2)
    trust = apart / (apart + variances)
    truths = common + trust * (means - common) + np.sqrt(trust * variances) * noise[:, :1]
    errors = np.sqrt(variances * np.diff(more, axis=0, prepend=1.0)) * noise[:, 1:]
    futures = (means + (more - 1) * truths + errors.cumsum(axis=1)) / more
    order = np.argsort(-futures, axis=2)
    ranked, spreads, counts = (
        np.take_along_axis(np.broadcast_to(table, futures.shape), order, axis=2)
        for table in (futures, spreads, counts * more)
    )
    last, rivals = np.s_[..., plays - 1 : plays], np.s_[..., plays:]
    gaps, errors = ranked[last] - ranked[rivals], spreads[last] + spreads[rivals]
    needed = boundary(1 + 1 / (1 / counts[last] + 1 / counts[rivals]), level)
    is_settled = (gaps + allowed_loss) ** 2 > needed * errors
    lost = (loss_share(gaps, errors, allowed_loss) * ~is_settled).sum(axis=2)
    is_likely = np.logical_or.accumulate(lost <= 1, axis=1).mean(axis=0) >= LIKELY
    return float(_GROWTH[is_likely.argmax()]) if is_likely.any() else None


@cache
def _noise() -> Floats:
    """Fixed, so that equal evidence gives an equal forecast."""
    return np.random.default_rng(0).standard_normal((_PATHS, 1 + len(_GROWTH), MOST_ARMS))
