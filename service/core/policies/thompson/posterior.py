"""A plausible value of each arm's stationary mean, drawn afresh every round.

For a draw z, it is the y on z's side of the arm's mean with n·D(mean‖y) = z²/2. With a normal z
that is close to a posterior draw in any family, and D allows for streaks. When the dynamics are
learned, D is a coin's and n is what the arm's rewards are worth in independent tosses.

The constants were tuned for mean regret on random instances of many kinds, and carry no proof.
"""

import numpy as np

from service.core.families.base import Floats
from service.core.families.iid import Bernoulli
from service.core.policies.arm_table import ArmTable
from service.core.policies.draws import Draws
from service.core.policies.thompson.pace import Streaks
from service.core.state import BanditState

# Made-up observations of every bounded arm: some at the mean of all rewards so far, which is
# close to the leaders', so that a bad start is forgiven, and some at the middle of the range.
_PRIOR_AT_COMMON_MEAN = 2.0
_PRIOR_AT_MIDDLE = 2.0
_PRIOR = np.array(_PRIOR_AT_COMMON_MEAN + _PRIOR_AT_MIDDLE)

_UPWARD_SCALE = 0.8
_DOWNWARD_SCALE = 0.25
_TAIL = 5.0
_COIN = Bernoulli()


def _signed_divergences(generator: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """Draws of ±z²/2, for a z narrower than a normal one.

    A low draw only benches a leader for nothing, so those shrink most. High draws regain their
    full size in the tail, on which an arm with a very unlucky past depends.
    """
    normal = generator.standard_normal(shape)
    squares = normal * normal
    scales = np.where(normal > 0, _UPWARD_SCALE, _DOWNWARD_SCALE)
    scales += (1 - _UPWARD_SCALE) * squares / (squares + _TAIL**2)
    return np.copysign(squares * scales * scales / 2, normal)


class Posterior:
    """Draws follow from `seed`, the round and the arms' present statistics."""

    def __init__(self, seed: int) -> None:
        self._draws = Draws(seed, _signed_divergences)
        self._streaks: Streaks | None = None

    def draw(self, state: BanditState, table: ArmTable) -> Floats:
        """One mean for each arm. With learned dynamics, rewards are scaled to run from 0 to 1.

        Call it once in every choice, after refreshing `table`.
        """
        family, rewards = state.model.family, state.model.rewards
        means, observations = table.means, table.observations
        divergences = self._draws.at(state.round, len(means))
        if family is None:
            if self._streaks is None or self._streaks.arms != len(means):
                self._streaks = Streaks(rewards, len(means))
            family, means = _COIN, self._streaks.scaled(means)
            observations = self._streaks.independent_observations(state, table, means)
        elif not rewards:
            return family.rough_bounds(means, divergences / observations)
        middle = (family.lowest + family.highest) / 2
        common = (table.total(means) + 2 * middle) / (table.total() + 2)
        made_up = _PRIOR_AT_COMMON_MEAN * common + _PRIOR_AT_MIDDLE * middle
        total = observations + _PRIOR
        return family.rough_bounds((observations * means + made_up) / total, divergences / total)
