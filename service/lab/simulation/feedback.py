"""Rewards on their way back: late, in batches, out of order or lost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from service.core.observation import Observation
from service.lab.errors import BadInput

_CHUNK = 1024
_MOST_ROUNDS = 10**9

Rewards = Sequence[tuple[int, Observation]]
"""Arms with their plays, whose values are in the user's units."""


@dataclass(frozen=True)
class Feedback:
    """A reward misses the next `delay` decisions, and up to `jitter` more at random.

    Jitter makes rewards overtake each other. A share `loss` of them never arrives. The rest are
    handed over together, after every `batch` rounds.
    """

    delay: int = 0
    jitter: int = 0
    loss: float = 0.0
    batch: int = 1

    def __post_init__(self) -> None:
        if not (0 <= self.delay <= _MOST_ROUNDS and 0 <= self.jitter <= _MOST_ROUNDS):
            raise BadInput("delay and jitter are numbers of rounds, from 0 to a billion")
        if not 0 <= self.loss <= 1:
            raise BadInput("loss is a share of the rewards, from 0 to 1")
        if not 1 <= self.batch <= _MOST_ROUNDS:
            raise BadInput("batch is a number of rounds, from 1 to a billion")


IMMEDIATE = Feedback()


class DelayedRewards:
    """Holds one run's rewards until they are due."""

    def __init__(self, feedback: Feedback, generator: np.random.Generator) -> None:
        self._batch = feedback.batch
        self._delays = _delays(feedback, generator)
        self._due: defaultdict[int, list[tuple[int, Observation]]] = defaultdict(list)

    def exchange(self, round_: int, rewards: Rewards) -> Rewards:
        """Takes that round's rewards, and returns those that arrive before the next round."""
        for reward in rewards:
            if (delay := next(self._delays)) >= 0:
                ready = round_ + delay
                self._due[ready + -ready % self._batch].append(reward)
        return self._due.pop(round_, ())


def _delays(feedback: Feedback, generator: np.random.Generator) -> Iterator[int]:
    """Each reward's delay in rounds, or -1 for one that is lost."""
    while True:
        delays = feedback.delay + generator.integers(feedback.jitter + 1, size=_CHUNK)
        delays[generator.random(_CHUNK) < feedback.loss] = -1
        yield from delays.tolist()
