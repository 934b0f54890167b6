"""Rewards on their way back to the bandit: late, out of order or lost."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from service.core.bandit import Bandit
from service.core.observation import Observation, ObservationOrder
from service.lab.errors import BadInput

_CHUNK = 1024


@dataclass(frozen=True)
class Feedback:
    """A reward misses the next `delay` decisions, and up to `jitter` more at random.

    Jitter makes rewards overtake each other. A share `loss` of them never arrives.
    """

    delay: int = 0
    jitter: int = 0
    loss: float = 0.0

    def __post_init__(self) -> None:
        if not (0 <= self.delay <= 10**9 and 0 <= self.jitter <= 10**9):
            raise BadInput("delay and jitter are numbers of rounds, from 0 to a billion")
        if not 0 <= self.loss <= 1:
            raise BadInput("loss is a share of the rewards, from 0 to 1")


IMMEDIATE = Feedback()


class DelayedRewards:
    """Carries one run's rewards to its bandit."""

    def __init__(self, bandit: Bandit, feedback: Feedback, generator: np.random.Generator) -> None:
        self._bandit = bandit
        self._delays = _delays(feedback, generator)
        self._due: defaultdict[int, list[tuple[int, Observation]]] = defaultdict(list)
        self._orders = [ObservationOrder() for _ in bandit.arms] if feedback.jitter else None

    def send(self, arm: int, observation: Observation) -> None:
        delay = next(self._delays)
        if delay >= 0:
            self._due[observation.round + delay].append((arm, observation))

    def deliver(self, round_: int) -> None:
        """Hands over what arrives between that round and the next."""
        for arm, observation in self._due.pop(round_, ()):
            neighbours = self._orders[arm].insert(observation) if self._orders else None
            self._bandit.observe(arm, observation, neighbours)


def _delays(feedback: Feedback, generator: np.random.Generator) -> Iterator[int]:
    """Each reward's delay in rounds, or -1 for one that is lost."""
    while True:
        delays = feedback.delay + generator.integers(feedback.jitter + 1, size=_CHUNK)
        delays[generator.random(_CHUNK) < feedback.loss] = -1
        yield from delays.tolist()
