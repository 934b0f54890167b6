"""Textbook policies to compare against. The service does not offer them."""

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
        self._beta = np.random.default_rng(seed).beta
        self._beliefs: dict[int, tuple[float, float]] = {}

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        beliefs, beta = self._beliefs, self._beta
        lowest, width = _reward_range(bandit)
        for position in bandit.changed if bandit.half_life is None else range(len(bandit.arms)):
            arm = bandit.arms[position]
            if arm.usage.active and arm.evidence.lifetime.count:
                count = bandit.effective_observations(arm)
                successes = count * (arm.evidence.weighted.mean - lowest) / width
                beliefs[position] = 1 + successes, 1 + count - successes
            else:
                beliefs.pop(position, None)
        # For a few arms, numpy draws single numbers faster than it checks arrays of parameters.
        draws = {arm: beta(a, b) for arm, (a, b) in beliefs.items() if arm not in excluded}
        return sorted(draws, key=draws.__getitem__, reverse=True)[: bandit.plays], None


def _reward_range(bandit: Bandit) -> tuple[float, float]:
    rewards = bandit.model.rewards
    if not rewards:
        raise InvalidModel("beta_thompson and ucb1 need bounded rewards: markov or bernoulli")
    lowest = min(rewards)
    return lowest, max(rewards) - lowest


class KeepUntilDisappointed:
    """Keeps an arm until it disappoints, and then takes the one that has rested longest.

    An arm disappoints when its newest reward is below the mean of all rewards so far. Late
    rewards from before it was last dropped do not count against it.
    """

    def __init__(self) -> None:
        self._kept: list[int] = []
        self._dropped_in: dict[int, int] = {}

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        tallies = {
            position: arm.evidence.lifetime
            for position, arm in enumerate(bandit.arms)
            if arm.usage.active and arm.evidence.lifetime.count and position not in excluded
        }
        usual = sum(tally.total for tally in tallies.values()) / sum(
            tally.count for tally in tallies.values()
        )
        kept = []
        for position in self._kept:
            if position in tallies and not self._disappoints(bandit, position, usual):
                kept.append(position)
            else:
                self._dropped_in[position] = bandit.round
        rested = sorted(tallies.keys() - kept, key=lambda arm: self._dropped_in.get(arm, 0))
        self._kept = kept + rested[: bandit.plays - len(kept)]
        return self._kept.copy(), None

    def _disappoints(self, bandit: Bandit, position: int, usual: float) -> bool:
        latest = bandit.arms[position].evidence.latest
        since = self._dropped_in.get(position, 0)
        return latest is not None and latest.round > since and latest.value < usual
