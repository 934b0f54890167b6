"""A policy for arms that move whether they are played or not."""

import math

import numpy as np

from service.core.families.base import Floats
from service.core.families.iid import Bernoulli
from service.core.policies.arm_table import ArmTable
from service.core.policies.base import Request, Slate, SlatePolicy
from service.core.policies.draws import Draws
from service.core.policies.restless.chain import HORIZON
from service.core.policies.restless.outlook import Outlook
from service.core.state import BanditState
from service.core.statistics.recency import Recency

_STREAM = 10
_PRIOR_OBSERVATIONS = 1.5
_PRIOR_RARE_EVENTS = 0.25
_LEAST_BOLDNESS = 0.5
_BOLDNESS_LAG = 4.0
_DOWNWARD_SHARE = 0.15
_COIN = Bernoulli()
# Numpy would convert plain floats on every call.
_ZERO, _ONE, _TINY = np.array(0.0), np.array(1.0), np.array(1e-12)


def _divergences(generator: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """Draws of ±z²/2. Low ones shrink, since benching a leader teaches little."""
    normal = generator.standard_normal(shape)
    return np.abs(normal) * np.maximum(0.5 * normal, 0.5 * _DOWNWARD_SHARE * normal)


class Restless(SlatePolicy):
    """Plays the arms that promise most now, given their last rewards and how old these are.

    An arm's score is its expected reward in this round, around a stationary mean drawn as in
    Thompson sampling, plus what seeing its state is worth to later rounds. How long rewards
    remember each other is learned for each arm; the model's transitions, if any, are the prior.
    The draws follow from `seed` and the round alone.
    """

    statistics = (Recency,)

    def __init__(self, seed: int = 0) -> None:
        self._draws = Draws(seed, _divergences, _STREAM)
        self._table = ArmTable()
        self._outlook: Outlook | None = None

    def select(self, request: Request) -> Slate:
        state, outlook = request.state, self._outlook
        if outlook is None or len(outlook.means) != len(state.arms):
            outlook = self._outlook = Outlook(state)
        outlook.refresh(state)
        self._table.refresh(state)
        means = self._drawn_means(state, outlook)
        ages = (state.round + 1.0) - outlook.seen_in
        kept = outlook.persistence**ages
        leads = kept * (outlook.reading - outlook.confidence * means)
        news = _whittle_premium(outlook, means if state.model.rewards else 0.5, leads, ages)
        news *= outlook.stakes * outlook.curiosity
        if len(state.model.rewards) != 2:
            # Just after a middling reward little is in doubt, unlike at even odds of two states.
            news *= _ONE - kept * kept
        delay = state.round - outlook.newest_round
        if delay:
            news *= outlook.persistence**delay
        scores = means + leads
        scores += news
        if outlook.corrections is not None:
            columns = np.minimum(ages, HORIZON + 1).astype(np.intp)
            scores += outlook.corrections[np.arange(len(ages)), columns]
        return Slate(self._table.best(scores, state.plays, request.excluded))

    def _drawn_means(self, state: BanditState, outlook: Outlook) -> Floats:
        """For each arm, the y with n·D(mean‖y) equal to its draw, after a hopeful prior."""
        hope = outlook.hope(state.active_arms)
        family, prior = state.model.family, _PRIOR_OBSERVATIONS
        if state.model.rewards or family is None:
            family, prior = _COIN, prior + _PRIOR_RARE_EVENTS / (hope * (1 - hope))
        observations = outlook.observations
        if self._table.weights is not None:
            observations = observations * self._table.weights
        total = observations + prior
        means = outlook.means * observations
        means += prior * hope
        means /= total
        # Draws widen over time, or an arm that started badly might never recover.
        boldness = max(_LEAST_BOLDNESS, 1 - _BOLDNESS_LAG / math.log(state.clock() + 2))
        radii = self._draws.at(state.round, len(means)) * (boldness / total)
        if len(state.model.rewards) > 2:
            radii *= outlook.dispersion
        return family.rough_bounds(means, radii)


def _whittle_premium(
    outlook: Outlook, usual_chances: Floats | float, leads: Floats, ages: Floats
) -> Floats:
    """How far Whittle's index lies above the expected reward, for a level that is 0 or 1.

    The index is the reward elsewhere at which playing the arm now and waiting are equally good.
    For a two-state chain it has a closed form (Liu and Zhao, arXiv 0810.4658).
    """
    shifts, mixing = leads / outlook.swing, outlook.mixing
    chances = np.maximum(usual_chances + shifts, _ZERO)
    recovery = np.minimum(shifts, _ZERO) * mixing  # Negated.
    # A low arm's chances rise while it waits, which makes a look now worth less.
    odds = np.maximum(chances + ages * recovery, _TINY)
    index = odds / (odds - recovery + mixing * (_ONE - usual_chances))
    premium: Floats = np.maximum(index - chances, _ZERO)
    return premium
