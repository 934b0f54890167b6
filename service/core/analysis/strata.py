"""Each arm's rewards in each period, as dense tables in the user's units."""

from functools import cached_property

import numpy as np

from service.core.analysis.slots import slot_weights
from service.core.analysis.two_way import ratio
from service.core.families.base import Floats
from service.core.state import BanditState
from service.core.statistics.cells import Cells


class Strata:
    """Tables have a row for each arm and a column for each period, faded where evidence fades.

    A play's exposure is its slot's weight, so that `mean` is what the arm gives in the first
    slot. Imported history comes first, in `imported` columns.
    """

    def __init__(self, state: BanditState, cells: Cells) -> None:
        cells = cells.select(np.lexsort((cells.slot, cells.arm, cells.period)))
        self.model, self.cells = state.model, cells
        self.shape = len(state.arms), len(cells.starts)
        self.imported = int(np.count_nonzero(cells.starts < 0))
        self.period_fading = cells.weights(state)
        self.fading = self.period_fading[cells.period]
        self.slots = slot_weights(state.model, state.plays, cells, self.fading)
        self.seen = self.slots.weights[cells.slot]
        self._places = cells.arm * self.shape[1] + cells.period
        self.exposure = self._table(cells.count * self.seen)
        self.total = self._table(state.model.sign * cells.total)
        self.exposures = self.exposure.sum(axis=1)
        self.means = ratio(self.total.sum(axis=1), self.exposures)

    def by_arm(self, figures: Floats) -> Floats:
        """The faded sum of a figure of each cell."""
        sums = np.bincount(self.cells.arm, figures * self.fading, self.shape[0])
        return np.asarray(sums, dtype=float)

    @cached_property
    def mean(self) -> Floats:
        return ratio(self.total, self.exposure)

    @cached_property
    def count(self) -> Floats:
        return self.exposure if self.model.slots is None else self._table(self.cells.count)

    @cached_property
    def nonzero(self) -> Floats:
        return self._table(self.cells.nonzero)

    @cached_property
    def nonzero_share(self) -> float:
        """Of all rewards, and above 0."""
        cells = self.cells
        return float((cells.nonzero @ self.fading + 1) / (cells.count @ self.fading + 1))

    @cached_property
    def scatter(self) -> Floats:
        """Σ(y − its slot's weight × `mean`)²."""
        cells = self.cells
        if self.model.slots is None:
            return self._table(cells.scatter)
        fitted = self.seen * self.mean[cells.arm, cells.period]
        gaps = self.model.sign * cells.total / cells.count - fitted
        return self._table(cells.scatter + cells.count * gaps * gaps)

    def slot_shares(self, periods: Floats) -> Floats:
        """For each arm, the share of each slot in its exposure, with its own row of weights."""
        cells, slots = self.cells, len(self.slots.weights)
        places = cells.arm, cells.period
        within = ratio(cells.count * self.seen * self.fading, self.exposure[places])
        shares = np.bincount(
            cells.arm * slots + cells.slot, periods[places] * within, len(periods) * slots
        )
        return np.asarray(shares, dtype=float).reshape(-1, slots)

    def slot_shares_of(self, arm: int) -> Floats:
        """For each period, the share of each slot in that arm's exposure."""
        cells = self.cells
        own = cells.arm == arm
        shares = np.zeros((self.shape[1], len(self.slots.weights)))
        shares[cells.period[own], cells.slot[own]] = (cells.count * self.seen)[own]
        return ratio(shares, shares.sum(axis=1, keepdims=True))

    def _table(self, figures: Floats) -> Floats:
        sums = np.bincount(self._places, figures * self.fading, self.shape[0] * self.shape[1])
        return np.asarray(sums, dtype=float).reshape(self.shape)
