"""Textbook policies that ignore streaks, to compare against. The service does not offer them."""

import math
from collections.abc import Set

import numpy as np

from service.core.bandit import Bandit
from service.core.errors import InvalidModel
from service.core.policies.arm_table import ArmTable
from service.core.policies.base import Choice
from service.core.policies.draws import Draws


class Uniform:
    """Plays arms at random."""

    def __init__(self, seed: int = 0) -> None:
        self._table = ArmTable()
        self._draws = Draws(seed)

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        self._table.refresh(bandit)
        scores = self._draws.at(bandit.round, len(bandit.arms))
        return self._table.best(scores, bandit.plays, excluded), None


class UCB1:
    """Plays the highest mean + √(2·ln t / n), with rewards scaled to [0, 1]."""

    def __init__(self) -> None:
        self._table = ArmTable()

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        table = self._table
        table.refresh(bandit)
        _, width = _reward_range(bandit)
        spread = 2 * math.log(max(1, bandit.clock())) * width**2
        scores = table.means + np.sqrt(spread / table.observations)
        return table.best(scores, bandit.plays, excluded), None


class BetaThompson:
    """Thompson sampling from Beta(1 + successes, 1 + failures).

    A reward between the lowest and the highest counts as that fraction of a success.
    """

    def __init__(self, seed: int = 0) -> None:
        self._table = ArmTable()
        self._beta = np.random.default_rng(seed).beta

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        table, beta = self._table, self._beta
        table.refresh(bandit)
        lowest, width = _reward_range(bandit)
        scores = []
        # For a few arms, numpy draws single numbers faster than it checks arrays of parameters.
        for mean, count in zip(table.means.tolist(), table.observations.tolist(), strict=True):
            successes = count * (mean - lowest) / width
            scores.append(beta(1 + successes, 1 + count - successes))
        return table.best(np.array(scores), bandit.plays, excluded), None


def _reward_range(bandit: Bandit) -> tuple[float, float]:
    rewards = bandit.model.rewards
    if not rewards:
        raise InvalidModel("beta_thompson and ucb1 need bounded rewards: markov or bernoulli")
    lowest = min(rewards)
    return lowest, max(rewards) - lowest
