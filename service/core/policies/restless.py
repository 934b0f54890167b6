"""A policy for arms that move whether they are played or not."""

from collections.abc import Set

import numpy as np

from service.core.bandit import Bandit
from service.core.policies.base import Choice

_PERSISTENCE = 0.8


class Restless:
    """Plays the arms with the best expected reward now, given their last reward and its age."""

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed

    def choose(self, bandit: Bandit, challenger: int, excluded: Set[int]) -> Choice:
        noise = np.random.default_rng([self._seed, bandit.round]).normal(size=len(bandit.arms))
        scores = {}
        for position, arm in enumerate(bandit.arms):
            tally, latest = arm.evidence.weighted, arm.evidence.latest
            if arm.usage.active and tally.count and position not in excluded:
                score = tally.mean + noise[position] / (1 + tally.count) ** 0.5
                if latest is not None:
                    age = bandit.round + 1 - latest.round
                    score += _PERSISTENCE**age * (latest.value - score)
                scores[position] = score
        return sorted(scores, key=scores.__getitem__, reverse=True)[: bandit.plays], None
