"""A policy for arms that move whether they are played or not."""

import numpy as np

from service.core.families.base import Floats
from service.core.policies.arm_table import ArmTable
from service.core.policies.base import Request, Slate
from service.core.policies.moving import MovingArms
from service.core.policies.restless.drawn_means import DrawnMeans
from service.core.policies.restless.outlook import Outlook
from service.core.state import BanditState
from service.core.statistics.drift import Drifts
from service.core.statistics.recency import Recency
from service.core.statistics.slumps import Slumps

_TRUST_TO_REPORT = 0.5
# Numpy would convert plain floats on every call.
_ZERO, _ONE, _TINY = np.array(0.0), np.array(1.0), np.array(1e-12)


class Restless(MovingArms):
    """Plays the arms that promise most now, given their last rewards and how old these are.

    An arm's score is its expected reward in this round, around a stationary mean drawn as in
    Thompson sampling, plus what seeing its state is worth to later rounds. How long rewards
    remember each other is learned for each arm; the model's transitions, if any, are the prior.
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

    statistics = (Recency, Slumps, Drifts)

    def __init__(self, seed: int = 0) -> None:
        self._drawn_means = DrawnMeans(seed)
        self._table = ArmTable()
        self._outlook: Outlook | None = None

    def select(self, request: Request) -> Slate:
        state = request.state
        outlook = self._refreshed(state)
        self._table.refresh(state)
        means = outlook.drifting.shifted(state, self._drawn_means(state, outlook, self._table))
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
            scores += outlook.corrections_at(ages)
        return Slate(self._table.best(scores, state.plays, request.excluded))

    def current_means(self, state: BanditState, now: int) -> list[float | None]:
        outlook = self._refreshed(state)
        means = outlook.drifting.shifted(state, outlook.means)
        ages = (state.round + 1.0) - outlook.seen_in
        scaled = means + outlook.persistence**ages * (outlook.reading - outlook.confidence * means)
        if outlook.corrections is not None:
            scaled += outlook.corrections_at(ages)
        expected = outlook.unscaled(state, scaled)
        # No memory of the arm's past foretells a slump unlike any before it.
        for arm, slump in enumerate(state.statistic(Slumps).arms):
            if (trust := slump.trust(state.round)) and (mean := expected[arm]) is not None:
                expected[arm] = min(mean, mean + trust * (slump.run_total / slump.run - mean))
        return expected

    def long_run_means(self, state: BanditState) -> list[float | None]:
        outlook = self._refreshed(state)
        return outlook.unscaled(state, outlook.means)

    def down_arms(self, state: BanditState) -> list[int]:
        return [
            arm
            for arm, slump in enumerate(state.statistic(Slumps).arms)
            if state.arms[arm].usage.active and slump.trust(state.round) >= _TRUST_TO_REPORT
        ]

    def _refreshed(self, state: BanditState) -> Outlook:
        outlook = self._outlook
        if outlook is None or len(outlook.means) != len(state.arms):
            outlook = self._outlook = Outlook(state)
        outlook.refresh(state)
        return outlook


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
