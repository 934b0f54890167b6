"""Turns each arm's plain sums into what they would be if all arms were played now, in one slot."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from service.core.effects import TINY, Effects, Priors, chain_streak_factors
from service.core.families.base import Floats
from service.core.policies.arm_table import ArmTable
from service.core.policies.thompson.amounts import Sizes, estimate_amounts
from service.core.state import BanditState
from service.core.statistics.base import Derived, Statistic
from service.core.statistics.breaks import Breaks
from service.core.statistics.periods import Periods

_PRIORS = Priors(spread=3.0)
# An arm's distance below the best counts as this many observations of its learned spread, since a
# single low reward may come from a wide one.
_PRIOR_BEHIND = 1.0
# Made-up counts or times at the common mean, since an arm's first is often near 0.
_PRIOR_AT_COMMON_MEAN = 1.0
# Streaks also leave fewer independent rewards to gain from, so less exploring pays: only this
# share of the variance that they add is counted.
_CAUTION = 0.7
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

    def applied(self, state: BanditState, table: ArmTable) -> tuple[Floats, Floats, Floats]:
        """Each arm's mean, exposure and number of observations, as of now."""
        counts = table.observations
        if self.changes_nothing:
            return table.means, counts, counts
        weights = table.open * state.weight(self.round)
        exposures = np.maximum(counts * self.seen + self.exposures * weights, TINY)
        means = (counts * (table.means + self.shifts) + self.totals * weights) / exposures
        return means, exposures, exposures * self.worth


def adjust(state: BanditState, table: ArmTable) -> Adjustment:
    model, arms, counts = state.model, len(state.arms), table.observations
    cells = state.statistic(Periods).cells().since(state.stale_before)
    staggered = any(arm.usage.missed for arm in state.arms)
    effects = Effects(model, cells, arms, state.plays, _PRIORS, staggered, table.open > 0)
    seen, weights = effects.seen, effects.slot_weights
    zeros = np.zeros(arms)
    if not table.open.any():
        return Adjustment(state.round, zeros, zeros, np.ones(arms), seen, zeros, weights)

    plain_exposures, plain_totals = counts * seen, model.sign * counts * table.means
    exposures, totals = effects.moved(plain_exposures, plain_totals, recent=True)
    means = totals / exposures
    # Under exclusions, an arm goes on meeting other visitors than its rivals do.
    shifts = (means * seen - model.sign * table.means) * table.open * cells.allowed.any()
    worth = effects.worth_of_exposure(means)
    if model.amounts:
        means, exposures, relative = estimate_amounts(state, counts, exposures, means)
        totals, worth = means * exposures, worth / relative / exposures
    elif model.learns_spread:
        behind = (table.means[table.open > 0].max() - table.means) * table.open
        doubt = _PRIOR_BEHIND * behind**2 / (effects.freedom + _PRIORS.spread)
        worth /= effects.dispersion + doubt + TINY
    elif model.family is None:
        worth *= _worth_in_tosses(state, table, effects)
    elif not model.has_states:
        if not model.is_additive:
            totals = totals + _PRIOR_AT_COMMON_MEAN * totals.sum() / exposures.sum()
            exposures = exposures + _PRIOR_AT_COMMON_MEAN
        worth /= effects.dispersion
    exposures, totals = exposures - plain_exposures, totals - plain_totals - counts * shifts
    totals, shifts = model.sign * totals, model.sign * shifts
    return Adjustment(state.round, exposures, totals, worth, seen, shifts, weights)


def _worth_in_tosses(state: BanditState, table: ArmTable, effects: Effects) -> Floats:
    """How many coin tosses tell as much as one reward of a chain whose dynamics are learned."""
    tallies, rewards = [arm.evidence.weighted for arm in state.arms], state.model.rewards
    worth = 1 / (1 + _CAUTION * (chain_streak_factors(tallies, rewards) - 1))
    if len(rewards) == 2:
        return worth
    # Middling states scatter less than a coin. The width allows for an extreme not yet seen.
    (lowest, highest), tosses = state.model.score_range, table.observations * worth
    coin, unseen = (table.means - lowest) * (highest - table.means), (highest - lowest) ** 2
    return np.asarray(worth * (coin * tosses + unseen) / (effects.own_dispersion * tosses + unseen))


class Refits(Derived[Adjustment]):
    name = "thompson-fit"
    version = 2
    stage = 2

    def __init__(self, state: BanditState) -> None:
        super().__init__(state)
        self._table = ArmTable(fresh=True)

    def derive(self) -> Adjustment:
        self._table.refresh(self.state)
        return adjust(self.state, self._table)

    def parse(self, fields: list[Any]) -> Adjustment:
        return Adjustment(fields[0], *map(np.array, fields[1:]))

    def progress(self) -> float:
        """Where evidence fades, a fit ages even though no reward comes."""
        state = self.state
        return state.observations + (state.round / 2 if state.half_life else 0)

    def lifetime(self) -> float:
        held, arms = self._table.total(), len(self.state.arms)
        least = max(1.0, min(held / 2, max(_LEAST_GAP, arms / 2)))
        return max(least, min(held * _GROWTH, max(_MOST_GAP, _MOST_GAP_AN_ARM * arms)))


def statistics_for(state: BanditState) -> tuple[type[Statistic], ...]:
    """What `thompson`'s beliefs rest on under that bandit's model."""
    return (Periods, Breaks, *(Sizes,) * state.model.amounts, Refits)
