"""The `restless` policy, for arms that move whether they are played or not."""

import math

import numpy as np

from service.core.families.base import Floats
from service.core.families.iid import Bernoulli, Gaussian
from service.core.policies.arm_table import ArmTable
from service.core.policies.base import Abilities, Policy, Request, Slate
from service.core.policies.draws import Draws
from service.core.policies.pending import allow_for_pending
from service.core.policies.restless.forecasts import Forecasts
from service.core.state import BanditState
from service.core.statistics.drift import Drifts
from service.core.statistics.recency import Recency
from service.core.statistics.slumps import Slumps

_PROBE_EVERY = 16


class Restless(Policy):
    """Plays the arms that promise most now, given their last rewards and how old these are.

    An arm's score is its expected reward in this round, around a stationary mean drawn as in
    Thompson sampling, plus what seeing its state is worth to later rounds. How long rewards
    remember each other is learned for each arm, whether or not the model gives transitions.
    The draws follow from `seed` and the round alone.

    Two arms take turns to be good for 50 rounds, so that either alone would earn 500:

    >>> from markov_bandit import Bandit, Model
    >>> bandit = Bandit(Model(None, (0.0, 1.0)), Restless(seed=0), arms=2)
    >>> for round_ in range(1000):
    ...     decision = bandit.decide()
    ...     bandit.reward(decision, value=float(decision.arms == [round_ // 50 % 2]))
    >>> sum(arm.evidence.lifetime.total for arm in bandit.arms) > 900
    True
    """

    abilities = Abilities(follows_moving_arms=True, comparable_means=False)
    statistics = (Recency, Slumps, Drifts)

    def __init__(self, seed: int = 0) -> None:
        self._drawn_means = DrawnMeans(seed)
        self._table = ArmTable()
        self._forecasts: Forecasts | None = None

    def select(self, request: Request) -> Slate:
        state = request.state
        forecasts = self._refreshed(state)
        self._table.refresh(state)
        means = forecasts.drifting.shifted(state, self._drawn_means(state, forecasts, self._table))
        ages = (state.round + 1.0) - forecasts.seen_in
        kept = forecasts.persistence**ages
        leads = kept * (forecasts.reading - forecasts.confidence * means)
        news = _whittle_premium(forecasts, means if state.model.rewards else 0.5, leads, ages)
        news *= forecasts.stakes * forecasts.curiosity
        if len(state.model.rewards) != 2:
            # Just after a middling reward little is in doubt, unlike at even odds of two states.
            news *= 1 - kept * kept
        delay = state.round - forecasts.newest_round
        if delay:
            news *= forecasts.persistence**delay
        scores = means + leads + news + forecasts.corrections_at(ages)
        # An arm that alone is silent is avoided, but for probes. While it may be the reporting
        # that has stopped, the probes go to its rivals instead.
        for arm, alone in state.statistic(Slumps).silent(self._table.waiting).items():
            if alone == bool(state.round % _PROBE_EVERY):
                scores[arm] = -np.inf
        return Slate(self._table.best(scores, state.plays, request.excluded))

    def current_means(self, state: BanditState, now: int) -> list[float | None]:
        forecasts = self._refreshed(state)
        means = forecasts.drifting.shifted(state, forecasts.means)
        ages = (state.round + 1.0) - forecasts.seen_in
        scaled = means + forecasts.persistence**ages * (
            forecasts.reading - forecasts.confidence * means
        )
        expected = forecasts.unscaled(state, scaled + forecasts.corrections_at(ages))
        # The arm's memory was fitted to its usual spells, and cannot predict an outage.
        for arm, slump in enumerate(state.statistic(Slumps).arms):
            if (trust := slump.trust(state.round)) and (mean := expected[arm]) is not None:
                expected[arm] = min(mean, mean + trust * (slump.run_total / slump.run - mean))
        return expected

    def long_run_means(self, state: BanditState) -> list[float | None]:
        forecasts = self._refreshed(state)
        return forecasts.unscaled(state, forecasts.means)

    def down_arms(self, state: BanditState) -> list[int]:
        slumps, arms = state.statistic(Slumps), state.arms
        active = [position for position, arm in enumerate(arms) if arm.usage.active]
        silent = slumps.silent({arm: arms[arm].pending for arm in active})
        return [arm for arm in active if slumps.arms[arm].is_down(state.round) or silent.get(arm)]

    def _refreshed(self, state: BanditState) -> Forecasts:
        forecasts = self._forecasts
        if forecasts is None or len(forecasts.means) != len(state.arms):
            forecasts = self._forecasts = Forecasts(state)
        forecasts.refresh(state)
        return forecasts


def _whittle_premium(
    forecasts: Forecasts, usual_chances: Floats | float, leads: Floats, ages: Floats
) -> Floats:
    """How far Whittle's index lies above the expected reward, for a level that is 0 or 1.

    The index is the reward elsewhere at which playing the arm now and waiting are equally good.
    For a two-state chain it has a closed form (Liu and Zhao, arXiv 0810.4658).
    """
    shifts, mixing = leads / forecasts.swing, forecasts.mixing
    chances = np.maximum(usual_chances + shifts, 0.0)
    recovery = np.minimum(shifts, 0.0) * mixing  # Negated.
    # A low arm's chances rise while it waits, which makes a look now worth less.
    odds = np.maximum(chances + ages * recovery, 1e-12)
    index = odds / (odds - recovery + mixing * (1 - usual_chances))
    premium: Floats = np.maximum(index - chances, 0.0)
    return premium


_STREAM = 10
_PRIOR_OBSERVATIONS = 1.5
_PRIOR_RARE_EVENTS = 0.25
_LEAST_BOLDNESS = 0.5
_BOLDNESS_LAG = 4.0
_DOWNWARD_SHARE = 0.15
_PRIOR_FOR_PENDING = 4.0
_LEAST_VARIANCE = 1e-100
_COIN, _NORMAL = Bernoulli(), Gaussian(1.0)


def _divergences(generator: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """Draws of ±z²/2. Low ones shrink, since benching a leader teaches little."""
    normal = generator.standard_normal(shape)
    return np.abs(normal) * np.maximum(0.5 * normal, 0.5 * _DOWNWARD_SHARE * normal)


class DrawnMeans:
    """For each arm, the y with n·D(mean‖y) equal to its draw, after a hopeful prior."""

    def __init__(self, seed: int) -> None:
        self._draws = Draws(seed, _divergences, _STREAM)

    def __call__(self, state: BanditState, forecasts: Forecasts, table: ArmTable) -> Floats:
        model, hope = state.model, forecasts.hope(state.active_arms)
        family, prior = model.family or _NORMAL, _PRIOR_OBSERVATIONS
        if model.rewards:
            family, prior = _COIN, prior + _PRIOR_RARE_EVENTS / (hope * (1 - hope))
        observations = forecasts.observations
        if table.weights is not None:
            observations = observations * table.weights
        total = observations + prior
        means = forecasts.means * observations
        means += prior * hope
        means /= total
        if len(model.rewards) > 2:
            total /= forecasts.dispersion
        elif model.learns_spread:
            total /= _variances(forecasts, table)
        if table.waiting:
            common = table.total(forecasts.means) / table.total()
            pending = table.awaited / (table.observations + _PRIOR_FOR_PENDING)
            means, total = allow_for_pending(
                family.rough_bounds, means, total, pending, common, forecasts.means
            )
        # Draws widen over time, or an arm that started badly might never recover.
        boldness = max(_LEAST_BOLDNESS, 1 - _BOLDNESS_LAG / math.log(state.clock() + 2))
        radii = self._draws.at(state.round, len(means)) * (boldness / total)
        return family.rough_bounds(means, radii)


def _variances(forecasts: Forecasts, table: ArmTable) -> Floats:
    """Each arm's own, but at least that of all rewards: a few may be alike by chance."""
    count = table.total()
    distances = table.means - table.total(table.means) / count
    common = table.total(forecasts.spreads + distances * distances) / count
    return np.maximum(forecasts.spreads, common + _LEAST_VARIANCE)
