"""Chooses by context, from the newest published model."""

from collections.abc import Sequence

import numpy as np

from service.core.allocation import Allocation
from service.core.policies.base import Request, Slate, SlatePolicy
from service.core.policies.contextual.models import Models
from service.core.policies.contextual.odds import exploration, odds
from service.core.policies.contextual.outlook import Outlook
from service.core.state import BanditState

_LEAST_ODDS = 1e-12 * 0.01 ** np.arange(100)


class Contextual(SlatePolicy):
    """Learns which arm suits which context, and draws with exactly known propensities.

    It only reads models. A server trains them in the background; in process, a `Trainer` does.
    """

    statistics = (Models,)
    needs_warm_up = False
    keeps_shares = True

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self._outlook: Outlook | None = None

    def attach(self, state: BanditState) -> None:
        super().attach(state)
        self._outlook = None

    def select(self, request: Request) -> Slate:
        allocation = self._allocation(request)
        stream = self.seed % 2**62 * 2 + 2**63
        rotation = request.uniform(stream + 1) if request.plays > 1 else 1.0
        arms = allocation.draw(request.uniform(stream), rotation)
        version = request.state.statistic(Models).schedule.version
        return Slate(arms, propensities=allocation.propensities(arms), version=version)

    def propensities(self, request: Request, arms: Sequence[int]) -> list[float]:
        return self._allocation(request).propensities(arms)

    def _allocation(self, request: Request) -> Allocation:
        state, plays = request.state, request.plays
        outlook = self._current_outlook(state)
        means, variances = outlook.at(request.context or {})
        if request.excluded or state.active_arms < len(means):
            available = outlook.active.copy()
            available[list(request.excluded)] = False
            means = np.where(available, means, -np.inf)
        count = state.active_arms - len(request.excluded)
        weights = odds(means, np.sqrt(variances), outlook.optimism, outlook.softness, plays)
        # Odds can round to 0, and the next best must still be known when a share caps the best.
        order = np.argsort(-means, kind="stable")[:count]
        best = order[: len(_LEAST_ODDS)]
        weights[best] = np.maximum(weights[best], _LEAST_ODDS[:count])
        even = exploration(state.decay.total(state.round))
        least, most = state.shares or (0.0, 1.0)
        shares = max(least, even * plays / count), most
        return Allocation(weights.tolist(), plays, shares=shares, order=order.tolist(), mixing=even)

    def _current_outlook(self, state: BanditState) -> Outlook:
        models, outlook = state.statistic(Models), self._outlook
        stale = outlook and (
            outlook.trained is not models.trained or len(outlook.active) != len(state.arms)
        )
        if outlook is None or stale:
            outlook = self._outlook = Outlook(state, models)
        return outlook
