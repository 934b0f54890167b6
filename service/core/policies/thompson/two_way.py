"""Least squares for a table in which a value is its arm's effect plus its stratum's.

A stratum is a period or a slot. Arms are compared where they share strata, directly or through
other arms.
"""

from dataclasses import dataclass

import numpy as np

from service.core.families.base import Floats
from service.core.statistics.cells import Indices

# Gives an arm with no observation an effect of 0.
_LEAST_COUNT = 1e-6


@dataclass(frozen=True, slots=True)
class TwoWay:
    """The fitted effects, with the count that each arm had.

    Not knowing the strata's effects adds `left @ right.T` to the covariance of the arms'.
    """

    arms: Floats
    strata: Floats
    counts: Floats
    left: Floats
    right: Floats

    @classmethod
    def fit(cls, counts: Floats, totals: Floats, ridge: float) -> "TwoWay":
        """Both tables are arms by strata. Each stratum has `ridge` made-up observations of 0."""
        by_arm, by_stratum = counts.sum(axis=1) + _LEAST_COUNT, counts.sum(axis=0) + ridge
        arm_totals, stratum_totals = totals.sum(axis=1), totals.sum(axis=0)
        # Only the table's shorter side needs a matrix inverted.
        if len(by_arm) <= len(by_stratum):
            shares = counts / by_stratum
            covariance = np.linalg.inv(np.diag(by_arm) - shares @ counts.T)
            arms = covariance @ (arm_totals - shares @ stratum_totals)
            strata = (stratum_totals - arms @ counts) / by_stratum
            return cls(arms, strata, by_arm, covariance - np.diag(1 / by_arm), np.eye(len(arms)))
        shares = counts / by_arm[:, None]
        covariance = np.linalg.inv(np.diag(by_stratum) - counts.T @ shares)
        strata = covariance @ (stratum_totals - arm_totals @ shares)
        arms = (arm_totals - counts @ strata) / by_arm
        return cls(arms, strata, by_arm, shares @ covariance, shares)

    def added_variance(self, rivals: Indices) -> Floats:
        """What the strata add to the variance of each arm's gap to its rival.

        The unit is the variance of the arm's own mean. It is 0 if the two were played alike.
        """
        gaps = (self.left - self.left[rivals]) * (self.right - self.right[rivals])
        added: Floats = np.maximum(gaps.sum(axis=1), 0.0) * self.counts
        return added


def tabulate(rows: Indices, columns: Indices, values: Floats, shape: tuple[int, int]) -> Floats:
    """Sums the values into a table."""
    sums = np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1])
    return sums.astype(float, copy=False).reshape(shape)
