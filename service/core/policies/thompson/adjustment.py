"""Turns each arm's plain sums into what they would be if all arms were played now, in one slot."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from service.core.families.base import Floats
from service.core.families.iid import Bernoulli, Exponential, Gaussian
from service.core.model import Model
from service.core.policies.arm_table import ArmTable
from service.core.policies.thompson import spread
from service.core.policies.thompson.strata import (
    TINY,
    PeriodEffects,
    Rewards,
    expected_slot_weights,
    learn_slot_weights,
    rivals,
)
from service.core.policies.thompson.sums import Sizes, SlotCounts
from service.core.state import BanditState
from service.core.statistics.periods import Periods

_LEAST_FAILURES = 0.1  # Of the overall rate of failures.


@dataclass(frozen=True)
class Adjustment:
    """What to add to each arm's exposure and total score, as of `round`.

    An exposure is a count of observations, each times its slot's weight. One unit of it is `worth`
    that many observations of the family that `thompson` draws from. Later rewards are simply
    added, as if the base rate stood still. `slot_weights` are at most 1.
    """

    round: int
    exposures: Floats
    totals: Floats
    worth: Floats
    slot_weights: Floats

    @cached_property
    def changes_nothing(self) -> bool:
        unchanged = not self.exposures.any() and not self.totals.any()
        return bool(unchanged and (self.worth == 1).all() and (self.slot_weights == 1).all())


def adjust(state: BanditState, table: ArmTable, earlier: Adjustment | None) -> Adjustment:
    """Fits the periods, slots and spreads. Learned slot weights go on from the `earlier` ones."""
    model, arms, counts = state.model, len(state.arms), table.observations
    weights = _slot_weights(model, state.plays, earlier)
    rewards = _rewards(state, weights)
    observed = np.flatnonzero(counts > TINY)
    nothing = Adjustment(state.round, np.zeros(arms), np.zeros(arms), np.ones(arms), weights)
    if not len(observed) or not rewards.count.sum() > TINY:
        return nothing
    periods = PeriodEffects(rewards, came_and_went=any(arm.usage.missed for arm in state.arms))
    if model.rewards and not model.slots and not periods.moves:
        return nothing

    rival = rivals(model.sign * periods.fit.arms, observed, state.plays)
    inflation = 1 + periods.fit.added_variance(rival)
    if model.slots == "learn":
        weights, slots = learn_slot_weights(rewards, periods, weights)
        inflation += slots.added_variance(rival)

    seen = state.statistic(SlotCounts).mean_weights(weights) if model.slots else np.ones(arms)
    plain_exposures, plain_totals = counts * seen, model.sign * counts * table.means
    exposures, totals = _moved_to_now(model, plain_exposures, plain_totals, periods)
    means, family = totals / exposures, model.plain_family
    if model.amounts:
        sizes = state.statistic(Sizes).faded() * (counts > TINY)[:, None]
        means, exposures, relative = spread.amounts(sizes, exposures, means)
        if model.sign > 0:
            relative += spread.unseen_orders(means, exposures, counts)
        totals, observations = means * exposures, 1 / relative
    elif family is None:
        variances = spread.variances(periods.scatter, counts, model.sign * means)
        observations = exposures * seen / variances
    elif isinstance(family, Bernoulli):
        # A failure in a light slot says less than a coin's.
        rates = np.minimum(means, 0.9)
        observations = exposures * (1 - rates) / (1 - rates * seen)
    else:
        allowed = family.variances(plain_totals / counts) * (counts > TINY)
        observations = exposures * seen if isinstance(family, Gaussian) else exposures
        if isinstance(family, Exponential):
            # One made-up observation at the common mean, since a first one is often near 0.
            common = totals.sum() / exposures.sum()
            exposures, totals, observations = exposures + 1, totals + common, counts + 1
        observations = observations / spread.dispersions(periods.scatter, counts, allowed)
    return Adjustment(
        state.round,
        exposures - plain_exposures,
        model.sign * (totals - plain_totals),
        observations / exposures / inflation,
        weights,
    )


def _slot_weights(model: Model, plays: int, earlier: Adjustment | None) -> Floats:
    if model.slots == "learn":
        return earlier.slot_weights if earlier else expected_slot_weights(plays)
    given = model.slots or (1.0,)
    return np.array([weight / max(given) for weight in given])


def _rewards(state: BanditState, slot_weights: Floats) -> Rewards:
    model, cells = state.model, state.statistic(Periods).cells()
    fading = cells.weights(state)[cells.period]
    count = cells.count * fading
    return Rewards(
        len(state.arms),
        cells,
        count,
        count * slot_weights[cells.slot],
        model.sign * cells.total * fading,
        cells.scatter * fading,
        _is_signed(model),
    )


def _is_signed(model: Model) -> bool:
    return not model.amounts and isinstance(model.plain_family, Gaussian | None)


def _moved_to_now(
    model: Model, exposures: Floats, totals: Floats, periods: PeriodEffects
) -> tuple[Floats, Floats]:
    """Keeps each arm's difference, ratio or odds ratio to the base rate that it met."""
    met, now = periods.levels()
    if _is_signed(model):
        return exposures, totals + exposures * (now - met)
    if not model.rewards or model.slots:
        return exposures * met / now, totals
    least = _LEAST_FAILURES * max(1 - periods.level, 0.0) + TINY
    successes = totals * np.maximum(1 - met, least) / max(1 - now, least)
    return successes + np.maximum(exposures - totals, 0.0) * met / now, successes
