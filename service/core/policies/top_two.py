"""The `top_two` policy, which plays for the soonest verdict."""

import numpy as np

from service.core.allocation import Weights
from service.core.effects import TINY
from service.core.policies.base import Abilities
from service.core.policies.thompson.adjustment import statistics_for
from service.core.policies.thompson.posterior import present_beliefs
from service.core.policies.weighted import StoredWeights, Weighted, exploration_floor
from service.core.state import BanditState

_TIED = 2.0**2  # Within about two standard errors, any rival may be the one that holds up `close`.


class TopTwo(Weighted):
    """Splits the plays between the leaders and the rivals with the least evidence against them.

    It is a top-two algorithm (Russo, COLT 2016) in the form of weights. With z the gap to the arm
    across the line between leaders and rivals, in standard errors, an arm's weight on its side
    is 1 / (4 + z²)². Weights that fall more steeply jump between rivals, which wastes plays when
    arms are compared within periods. The sides are scaled so that their squared weights sum to the
    same, as in the best allocation for normal rewards. Two arms are therefore split evenly.
    """

    abilities = Abilities(
        slots=True, propensities=True, local=True, protects_control=True, plays_for_verdict=True
    )

    def attach(self, state: BanditState) -> None:
        self.statistics = (*statistics_for(state), StoredWeights)
        super().attach(state)

    def weights(self, state: BanditState) -> Weights:
        arms, plays = len(state.arms), state.plays
        weights = np.array([arm.usage.active / state.active_arms for arm in state.arms])
        beliefs = present_beliefs(state)
        means, observed = beliefs.means, np.flatnonzero(beliefs.open)
        if len(observed) > plays:
            # A divergence of a half is one standard error.
            errors = np.diff(beliefs.bounds(state.model, np.array([[-0.5], [0.5]])), axis=0)[0] / 2
            ranked = observed[np.argsort(-means[observed], kind="stable")]
            leaders, rivals = ranked[:plays], ranked[plays:]
            for side, across in ((leaders, rivals[0]), (rivals, leaders[-1])):
                noise = errors[side] ** 2 + errors[across] ** 2 + TINY
                z_squared = (means[side] - means[across]) ** 2 / noise
                shares = ((_TIED + z_squared.min()) / (_TIED + z_squared)) ** 2
                weights[side] = shares / np.linalg.norm(shares)
            weights[observed] *= len(observed) / state.active_arms / weights[observed].sum()
        order, slots = list(range(arms)), list(range(plays))
        return Weights(weights.tolist(), order, slots, exploration_floor(state))
