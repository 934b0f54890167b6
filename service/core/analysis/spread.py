"""How much rewards vary within a period, beside what their family allows."""

from functools import cached_property

import numpy as np

from service.core.analysis.slots import is_additive
from service.core.analysis.strata import Strata
from service.core.analysis.two_way import ratio
from service.core.families.base import Family, Floats
from service.core.families.chains import Flags
from service.core.families.iid import Gaussian, Poisson

_POOLED_REWARDS = 20.0  # What all the arms' spread counts for, beside an arm's own rewards.
_POOLED_NORMAL_REWARDS = 4.0  # Normal rewards show their spread much sooner than heavy tails do.
_UNSEEN_TAIL = 2.0
_SETTLED = 10.0  # Degrees of freedom below which the spread is not known.
_WIDEN_AT, _WARN_AT = 4.0, 6.0  # In standard errors.
_WORTH_A_WARNING = 1.3


class Spread:
    """A reward's variance is its arm's `dispersion` times that of `family` at the same mean.

    Where the spread is learned, `family` only gives the shape: amounts are treated as counts of
    some unit, and other rewards as normal.
    """

    def __init__(self, strata: Strata) -> None:
        model, cells = strata.model, strata.cells
        self._strata, self._is_learned = strata, model.learns_spread
        self._is_additive = is_additive(model)
        self.family: Family = model.plain_family or (Poisson() if model.amounts else Gaussian(1))
        self._cell_variances = self.family.variances(model.sign * cells.total / cells.count)
        self.counts = strata.by_arm(cells.count)
        self.scatter = strata.by_arm(cells.scatter)
        self._freedom = strata.by_arm(cells.count - 1)
        self._allowed = strata.by_arm((cells.count - 1) * self._cell_variances)
        # Zeros tell nothing about the size of the other rewards.
        telling = (
            cells.count - 1 if self._is_additive else np.minimum(cells.nonzero, cells.count - 1)
        )
        self._telling = strata.by_arm(telling)
        self.freedom = float(self._telling.sum())
        self.is_settled = bool(model.rewards) or self.freedom >= _SETTLED

    @cached_property
    def total_scatter(self) -> Floats:
        """About each arm's overall mean, whatever the period."""
        strata, cells = self._strata, self._strata.cells
        gaps = strata.model.sign * cells.total / cells.count - strata.seen * strata.means[cells.arm]
        return self.scatter + strata.by_arm(cells.count * gaps * gaps)

    @cached_property
    def dispersion(self) -> Floats:
        """Each arm's own, drawn towards that of all. At least 1 where the user chose the family."""
        if self._strata.model.rewards:
            return np.ones(len(self.counts))
        own, telling = ratio(self.scatter, self._allowed), self._telling
        pooled = float(ratio(self.scatter.sum(), self._allowed.sum()))
        if self._is_learned:
            # An arm that is seldom played twice in a period shows its spread only across them.
            allowed = (self.counts - 1).clip(0) * self.family.variances(self._strata.means)
            is_sparse = 2 * self._freedom < self.counts - 1
            own = np.where(is_sparse, ratio(self.total_scatter, allowed), own)
            telling = np.where(is_sparse, self._strata.nonzero.sum(axis=1) / 2, telling)
            pooled = pooled or float(own.max()) or self._as_if_one_differed()
        say = _POOLED_NORMAL_REWARDS if self._is_additive else _POOLED_REWARDS
        blended = (telling * own + say * pooled) / (telling + say)
        return np.asarray(np.maximum(blended, own if self._is_learned else 1.0))

    @cached_property
    def is_estimated(self) -> bool:
        """Whether intervals rest on `dispersion`: not while the user's family may be right."""
        return self._is_learned or bool(self._exceeds(_WIDEN_AT).any())

    @cached_property
    def widening(self) -> Floats:
        return self.dispersion if self.is_estimated else np.ones(len(self.counts))

    @cached_property
    def overdispersed(self) -> list[int]:
        """Arms that vary more than the user's family allows, beyond doubt and by enough."""
        strata, cells = self._strata, self._strata.cells
        if self._is_learned or strata.model.rewards:
            return []
        guilty = self._exceeds(_WARN_AT) & (self.scatter > _WORTH_A_WARNING * self._allowed)
        # A step in the base rate adds scatter to its period, but only one large step.
        allowed_steps = 2 * strata.by_arm(cells.links * self._cell_variances)
        guilty &= strata.by_arm(cells.steps) >= (1 + _WORTH_A_WARNING) / 2 * allowed_steps
        return [int(arm) for arm in np.flatnonzero(guilty)]

    def variances(self, means: Floats) -> Floats:
        """Of one reward of each arm."""
        return np.asarray(self.dispersion * self.family.variances(means))

    def with_doubt(self, thresholds: Floats) -> Floats:
        """Thresholds of n·D, raised as in Student's test for a spread that is itself estimated."""
        if not self._freedom.any():
            return np.full(len(thresholds), np.inf)
        freedom = self._telling + min(self.freedom, _POOLED_REWARDS) + 1
        if not self._is_additive:  # A sample of amounts tends to lack its largest.
            thresholds = thresholds * (1 + _UNSEEN_TAIL / np.sqrt(freedom))
        return np.asarray(freedom / 2 * np.expm1(np.minimum(2 * thresholds / freedom, 50.0)))

    def _exceeds(self, errors: float) -> Flags:
        margin = 1 + errors * np.sqrt(2 / np.maximum(self._telling, 1.0))
        return np.asarray((self.scatter > margin * self._allowed) & (self._allowed > 0))

    def _as_if_one_differed(self) -> float:
        """No arm's rewards have varied yet, but the next one may."""
        means = self._strata.means[self.counts > 0]
        size = float(np.abs(means).max(initial=0.0)) or 1.0
        return (size * size if self._is_additive else size) / max(float(self.counts.sum()), 1.0)
