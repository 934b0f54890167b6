"""Separates the effects of rows from those of strata, in a table of exposures and totals.

Rows are arms and strata are periods, or else rows are slots. Both fits are linear equations, so
they need no iteration however seldom the rows meet. Every row needs some exposure, and all rows
must be joined through strata.
"""

import numpy as np

from service.core.families.base import Floats


def ratio(above: Floats, below: Floats) -> Floats:
    """0 where `below` is 0."""
    return np.asarray(above / np.where(below == 0, np.inf, below))


def proportional_effects(exposure: Floats, total: Floats) -> Floats:
    """Each row's mean over all strata, if a stratum multiplies every row's mean alike.

    With two rows, their ratio is Mantel and Haenszel's. Totals may not be negative.
    """
    sizes, totals = exposure.sum(axis=0), total.sum(axis=0)
    if not totals.any():
        return np.zeros(len(exposure))
    shares = ratio(exposure, sizes)
    earned = ratio(total, (shares @ totals)[:, None])
    effects = np.maximum(_Feedback(earned, exposure).solve(np.ones(len(exposure))), 0.0)
    return np.asarray(effects * ratio(totals, effects @ shares).sum() / sizes.sum())


class Additive:
    """The least-squares fit in which a stratum adds the same to every row's mean."""

    def __init__(self, exposure: Floats) -> None:
        self._exposure, self._sizes = exposure, exposure.sum(axis=1)
        self._feedback = _Feedback(exposure / self._sizes[:, None], exposure)

    def effects(self, total: Floats) -> Floats:
        """Each row's mean over all strata."""
        exposure = self._exposure
        expected = exposure @ ratio(total.sum(axis=0), exposure.sum(axis=0))
        excess = (total.sum(axis=1) - expected) / self._sizes
        return np.asarray(self._feedback.solve(excess) + total.sum() / self._sizes.sum())

    def variances(self) -> Floats:
        """Of `effects`, for rewards of variance 1."""
        return np.asarray(self._feedback.diagonal() / self._sizes)


class _Feedback:
    """Solves θ = c + spread · (each stratum's mean θ) − (the mean of all θ).

    It inverts a matrix of the rows or of the strata, whichever are fewer.
    """

    def __init__(self, spread: Floats, exposure: Floats) -> None:
        self._out = np.column_stack([spread, np.full(len(spread), -1.0)])
        shares = np.column_stack([exposure, exposure.sum(axis=1)])
        self._back = ratio(shares, shares.sum(axis=0)).T
        self._by_rows = len(self._out) <= len(self._back)
        loop = self._out @ self._back if self._by_rows else self._back @ self._out
        self._inverse = np.linalg.inv(np.eye(len(loop)) - loop)

    def solve(self, constant: Floats) -> Floats:
        if self._by_rows:
            return np.asarray(self._inverse @ constant)
        return np.asarray(constant + self._out @ (self._inverse @ (self._back @ constant)))

    def diagonal(self) -> Floats:
        if self._by_rows:
            return np.asarray(self._inverse.diagonal())
        return np.asarray(1 + np.einsum("rs,sr->r", self._out @ self._inverse, self._back))
