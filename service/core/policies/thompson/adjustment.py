"""Turns each arm's plain sums into what they would be if all arms were played now, in one slot."""

from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from service.core.decision import Decision
from service.core.effects import TINY, Effects, Priors
from service.core.families.base import Floats
from service.core.policies.arm_table import ArmTable
from service.core.policies.thompson.amounts import Sizes, estimate_amounts
from service.core.state import BanditState
from service.core.statistics.base import Statistic
from service.core.statistics.breaks import Breaks
from service.core.statistics.periods import Periods

_PRIORS = Priors(spread=3.0)
# An arm's distance below the best counts as this many observations of its learned spread, since a
# single low reward may come from a wide one.
_PRIOR_BEHIND = 1.0
# Made-up counts or times at the common mean, since an arm's first is often near 0.
_PRIOR_AT_COMMON_MEAN = 1.0
# A new fit is due when the observations have grown by a share, held between these gaps.
_GROWTH = 1 / 16
_LEAST_GAP, _MOST_GAP, _MOST_GAP_AN_ARM = 32, 1000, 8


@dataclass(frozen=True)
class Adjustment:
    """What to add to each arm's exposure and total score, as of `round`.

    An arm's plain exposure is its observations times `seen`, the mean weight of its slots. One unit
    of exposure is `worth` that many observations of the family that `thompson` draws from. Later
    rewards are simply added, as if the base rate stood still, and each with its arm's `shifts`.
    """

    round: int
    exposures: Floats
    totals: Floats
    worth: Floats
    seen: Floats
    shifts: Floats
    slot_weights: Floats

    @cached_property
    def changes_nothing(self) -> bool:
        is_plain = (self.worth == 1).all() and (self.seen == 1).all() and not self.shifts.any()
        return bool(is_plain and not self.exposures.any() and not self.totals.any())


def adjust(state: BanditState, table: ArmTable) -> Adjustment:
    model, arms, counts = state.model, len(state.arms), table.observations
    cells = state.statistic(Periods).cells().since(state.stale_before)
    staggered = any(arm.usage.missed for arm in state.arms)
    effects = Effects(model, cells, arms, state.plays, _PRIORS, staggered)
    seen, weights = effects.seen, effects.slot_weights
    zeros = np.zeros(arms)
    if not table.open.any() or not effects.counts.sum() > TINY:
        return Adjustment(state.round, zeros, zeros, np.ones(arms), seen, zeros, weights)

    plain_exposures, plain_totals = counts * seen, model.sign * counts * table.means
    exposures, totals = effects.moved(plain_exposures, plain_totals, recent=True)
    means = totals / exposures
    # Under exclusions, an arm goes on meeting other visitors than its rivals do.
    shifts = (
        (means * seen - model.sign * table.means) * table.open if cells.allowed.any() else zeros
    )
    worth = effects.worth_of_exposure(means)
    if model.amounts:
        means, exposures, relative = estimate_amounts(state, counts, exposures, means)
        totals, worth = means * exposures, worth / relative / exposures
    elif model.learns_spread:
        scores = model.sign * means
        behind = (scores[table.open > 0].max() - scores) * table.open
        worth /= (
            effects.dispersion
            + _PRIOR_BEHIND * behind**2 / (effects.freedom + _PRIORS.spread)
            + TINY
        )
    elif not model.has_states:
        if not model.is_additive:
            totals = totals + _PRIOR_AT_COMMON_MEAN * totals.sum() / exposures.sum()
            exposures = exposures + _PRIOR_AT_COMMON_MEAN
        worth /= effects.dispersion
    exposures, totals = exposures - plain_exposures, totals - plain_totals - counts * shifts
    totals, shifts = model.sign * totals, model.sign * shifts
    return Adjustment(state.round, exposures, totals, worth, seen, shifts, weights)


class Refits(Statistic):
    """Keeps the latest `Adjustment`, since fitting one costs as much as dozens of decisions.

    A fit is made after the decision that finds one due, and stored for every replica.
    """

    name = "thompson-fit"
    version = 2
    stage = 2

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self._table = ArmTable(fresh=True)
        self._latest: Adjustment | None = None
        self._terms: list[int] = []
        self._due_at = 0.0  # In observations.

    def current(self) -> Adjustment:
        """The stored fit, unless it is of other arms."""
        latest = self._latest
        if latest is None or len(latest.worth) != len(self.state.arms):
            return self._fit()
        return latest

    def fresh(self) -> Adjustment:
        """The stored fit, unless a new one is due. It stores nothing."""
        return self._fit() if self._is_due() else self.current()

    def served(self, decision: Decision) -> None:
        if self._is_due():
            state = self.state
            self._latest, self._terms = self._fit(), self._present_terms()
            held = self._table.total()
            most = max(_MOST_GAP, _MOST_GAP_AN_ARM * len(state.arms))
            least = min(held / 2, max(_LEAST_GAP, len(state.arms) / 2))
            self._due_at = state.observations + max(1.0, least, min(held * _GROWTH, most))
            self.changed.add(0)

    def dump(self, part: int) -> Any:
        if self._latest is None:
            return None
        round_, *columns = astuple(self._latest)
        return [self._due_at, self._terms, round_, *(each.tolist() for each in columns)]

    def load(self, part: int, data: Any) -> None:
        if data is not None:
            self._due_at, self._terms, round_, *columns = data
            self._latest = Adjustment(round_, *map(np.array, columns))

    def convert(self, earlier: Any) -> bool:
        return True  # The next decision makes a new one.

    def _is_due(self) -> bool:
        state, latest = self.state, self._latest
        if latest is None or state.observations >= self._due_at:
            return True
        if self._terms != self._present_terms():
            return True
        half_life = state.half_life
        return half_life is not None and state.round - latest.round >= max(half_life, _LEAST_GAP)

    def _present_terms(self) -> list[int]:
        return [len(self.state.arms), self.state.active_arms, self.state.stale_before]

    def _fit(self) -> Adjustment:
        self._table.refresh(self.state)
        return adjust(self.state, self._table)


def statistics_for(state: BanditState) -> tuple[type[Statistic], ...]:
    """What `thompson`'s beliefs rest on under that bandit's model."""
    return (Periods, Breaks, *(Sizes,) * state.model.amounts, Refits)
