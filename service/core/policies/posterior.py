"""A plausible value of each arm's stationary mean, drawn afresh every round."""

import numpy as np

from service.core.bandit import Bandit
from service.core.families.base import Floats
from service.core.policies.arm_table import ArmTable
from service.core.policies.draws import Draws


class Posterior:
    def __init__(self, seed: int) -> None:
        self._draws = Draws(seed)

    def draw(self, bandit: Bandit, table: ArmTable) -> Floats:
        """One mean for each arm, in reward units. `table` is already refreshed."""
        z = self._draws.at(bandit.round, len(bandit.arms))
        family, rewards = bandit.model.family, bandit.model.rewards
        if family is None:
            return table.means + z * (max(rewards) - min(rewards)) / np.sqrt(table.observations)
        return family.bounds(table.means, z * abs(z) / (2 * table.observations))
