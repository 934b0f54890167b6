"""How much less rewards tell when they come in streaks, or from the same subjects."""

from collections.abc import Mapping

import numpy as np

from service.core.analysis.spread import Spread
from service.core.analysis.strata import Strata
from service.core.analysis.two_way import ratio
from service.core.families.base import Floats
from service.core.statistics.subjects import Clusters

_WIDEN_AT, _WARN_AT = 2.5, 4.5  # In standard errors.
_WORTH_A_WARNING = 0.1
_FEWEST_LINKS = 30
_LONGEST_STREAK = 1e4


class Streaks:
    """The correlation between an arm's consecutive rewards.

    It is looked for within each cell, by von Neumann's ratio, so that a moving base rate, a step
    in one period and a heavy tail do not pass for streaks. `factors` multiply variances.
    """

    def __init__(self, strata: Strata, spread: Spread, ranges: Floats) -> None:
        cells = strata.cells
        self.factors = np.ones(len(spread.counts))
        self.correlation, self.are_evident = 0.0, False
        # History that was expanded from totals is sorted, and its order means nothing.
        is_sorted = (cells.period < strata.imported) & (cells.steps <= ranges[cells.arm] ** 2)
        links = cells.links * ~is_sorted
        weights = links * strata.fading * ((cells.scatter > 0) & (links > 3))
        if not (evidence := float(weights.sum())):
            return
        ratios = ratio(cells.steps * (cells.count - 1), 2 * links * cells.scatter)
        self.correlation = within = float(weights @ (1 - np.minimum(ratios, 2.0))) / evidence
        errors = within * evidence**0.5
        self.are_evident = errors > _WARN_AT and within > _WORTH_A_WARNING
        if errors <= _WIDEN_AT:
            return
        # A cell is too short to show a long streak in full, so its length is taken from all.
        hidden = 2 * (1 + 3 * within) * float(weights @ (1 / cells.count)) / evidence
        most = min(within + hidden + 2 / evidence**0.5, 1 - 2 / _LONGEST_STREAK)
        steps, linked = strata.by_arm(cells.steps * ~is_sorted), strata.by_arm(links)
        expected = 2 * linked * ratio(spread.total_scatter, spread.counts)
        pooled = min(max(1 - float(ratio(steps.sum(), expected.sum())), within), most)
        own = (1 - ratio(steps, expected)) * ((linked >= _FEWEST_LINKS) & (expected > 0))
        correlations = np.clip(own, pooled, max(most, pooled))
        self.factors = (1 + correlations) / (1 - correlations)


def subject_factors(
    clusters: Mapping[int, Clusters], counts: Floats, scores: Floats, variances: Floats
) -> Floats:
    """The factor by which returning subjects multiply the variance of each arm's mean."""
    pairs, covariances, busiest = np.zeros((3, len(counts)))
    for arm, known in clusters.items():
        pairs[arm], busiest[arm] = 2 * known.pairs, known.busiest_plays
        covariances[arm] = known.covariance(float(scores[arm]))
    # Residuals about an arm's own mean hide what its busiest subject did to that mean.
    covariances /= np.maximum(1 - ratio(busiest, counts), 0.5) ** 2
    pooled = np.clip(ratio(covariances.sum(), pairs @ variances), 0.0, 1.0)
    own = ratio(covariances, counts * variances)
    return np.asarray(1 + np.maximum(own, pooled * ratio(pairs, counts)))
