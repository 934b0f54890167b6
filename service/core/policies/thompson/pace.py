"""How many independent rewards an arm's rewards are worth, when its dynamics are unknown.

Two sums describe an arm, with rewards scaled to run from 0 to 1. Its scatter is the squared
distance of its rewards from their mean. Its movement is how much of that the steps between them
cover: with two states, half the number of switches. Their ratio is the arm's pace, which is 1
for independent rewards and falls as streaks lengthen. The variance of its mean is
(2 − pace) / pace times that of independent rewards.
"""

import numpy as np

from service.core.arm import RewardStats
from service.core.families.base import Floats
from service.core.policies.arm_table import ArmTable
from service.core.state import BanditState, Changes

# Arrays without dimensions: numpy would convert plain floats on every call.
_MOST_SAY = np.array(2.0)
_FASTEST_PACE = np.array(1.5)
_ONE = np.array(1.0)
# Streaks also leave fewer independent rewards to gain from, so less exploring pays: only this
# share of the variance that they add is counted.
_CAUTION = 0.7
_BASE, _SLOPE = np.array(2 * _CAUTION), np.array(2 * _CAUTION - 1)
_LEAK = 1e-9


class Streaks:
    """Learns each arm's pace from its own transitions, starting from that of all the arms."""

    def __init__(self, rewards: tuple[float, ...], arms: int) -> None:
        self._lowest, self._width = min(rewards), max(rewards) - min(rewards)
        self._rewards = self.scaled(np.array(rewards))
        self._scatter: Floats = np.zeros(arms)
        self._movement: Floats = np.zeros(arms)
        self._measured_at = [0.0] * arms
        self._changes = Changes()
        self.arms = arms

    def scaled(self, rewards: Floats) -> Floats:
        if self._lowest == 0 and self._width == 1:
            return rewards
        return (rewards - self._lowest) / self._width

    def independent_observations(
        self, state: BanditState, table: ArmTable, means: Floats
    ) -> Floats:
        """For each arm, the number of coin tosses that would tell as much about its scaled mean."""
        self._refresh(state)
        scatter, movement = self._scatter, self._movement
        if table.weights is not None:
            scatter, movement = scatter * table.weights, movement * table.weights
        # No arm has more than a bounded say, so the leaders do not speak for all. Slow arms
        # have the most scatter for their movement, which errs towards caution when arms differ.
        say = _MOST_SAY / (movement + _MOST_SAY)
        common_pace = min(1.0, (float(say.dot(movement)) + 1) / (float(say.dot(scatter)) + 1))
        # Every arm starts with one unit of movement at the common pace.
        pace = (movement + _ONE) / (scatter + 1 / common_pace)
        pace = np.minimum(pace, _FASTEST_PACE)
        worth = pace / (_BASE - _SLOPE * pace)  # 1 / (1 + caution·(2/pace − 2))
        observations: Floats = table.observations * worth
        if len(self._rewards) > 2:
            # Middling states scatter less than a coin. The 1 allows for an extreme not yet seen.
            coin_scatter = observations * means * (_ONE - means)
            observations *= (coin_scatter + _ONE) / (scatter * worth + _ONE)
        return observations

    def _refresh(self, state: BanditState) -> None:
        for position in self._changes.take(state):
            arm = state.arms[position]
            count = arm.evidence.lifetime.count * arm.usage.active
            if count != self._measured_at[position]:
                self._measured_at[position] = count
                tally = arm.evidence.weighted
                self._scatter[position], self._movement[position] = (
                    scatter_and_movement(tally, self._rewards) if count else (0.0, 0.0)
                )


def scatter_and_movement(tally: RewardStats, rewards: Floats) -> tuple[float, float]:
    """With more than two states, the movement of a two-state chain whose mean varies as much.

    That variance comes from Poisson's equation for the chain made reversible, so it sees a slow
    drift between groups of states that quick steps within each group would hide.
    """
    states = len(rewards)
    if states == 2:
        low, high = tally.state_counts
        return low * high / tally.count, (tally.transitions[1] + tally.transitions[2]) / 2
    counts = np.frombuffer(tally.state_counts)
    deviations = rewards - counts.dot(rewards) / tally.count
    loads = counts * deviations
    scatter = float(loads.dot(deviations))
    steps = np.frombuffer(tally.transitions).reshape(states, states)
    laplacian = (steps + steps.T) / -2
    # The leak keeps it regular, also with states that were never seen or never joined.
    laplacian.flat[:: states + 1] += _LEAK * (counts + 1) - (1 + _LEAK) * laplacian.sum(axis=0)
    resistance = float(loads.dot(np.linalg.solve(laplacian, loads)))
    return scatter, scatter * scatter / resistance if resistance > 0 else 0.0
