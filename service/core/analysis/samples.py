"""Every arm's evidence as arrays, for the report's statistics."""

from array import array
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from service.core.bandit import Bandit
from service.core.families.base import Floats


class Samples:
    """One entry an arm. With forgetting, `counts` are effective observations and may be 0."""

    def __init__(self, bandit: Bandit) -> None:
        self._evidence = evidence = [arm.evidence for arm in bandit.arms]
        self.rewards = np.array(bandit.model.rewards, dtype=float)
        self.means = np.array([known.weighted.mean for known in evidence], dtype=float)
        self.lifetime_counts = np.array([known.lifetime.count for known in evidence], dtype=float)
        self._weights = np.array([bandit.weight(known.weighted.as_of) for known in evidence])
        self.counts = self._weights * [known.weighted.count for known in evidence]

    @cached_property
    def state_counts(self) -> Floats:
        counts = self._stack((known.weighted.state_counts for known in self._evidence), 1)
        return np.asarray(counts * self._weights[:, None])

    @cached_property
    def transitions(self) -> Floats:
        """Between consecutive observations."""
        counts = self._stack((known.weighted.transitions for known in self._evidence), 2)
        return np.asarray(counts * self._weights[:, None, None])

    @cached_property
    def adjacent(self) -> Floats:
        """Those of `transitions` that join consecutive plays."""
        adjacent = self._stack((known.adjacent for known in self._evidence), 2)
        lifetime = self._stack((known.lifetime.transitions for known in self._evidence), 2)
        return np.asarray(self.transitions * adjacent / np.maximum(lifetime, 1.0))

    def _stack(self, counts: Iterable["array[float]"], axes: int) -> Floats:
        shape = (len(self._evidence), *[len(self.rewards)] * axes)
        return np.frombuffer(b"".join(counts)).reshape(shape)
