"""Where an arm's rewards come from: a simulated process or a recording."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, repeat
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from service.core.errors import InvalidModel
from service.core.families.base import Family, Floats
from service.core.families.chains import reachable, stationary_law
from service.core.families.generator import stochastic_matrix
from service.core.families.iid import Exponential, Gaussian, Poisson
from service.core.observation import NO_STATE

Step = tuple[int, float]
"""A state and its reward."""

_CHUNK = 256


class Source(Protocol):
    """One arm of a simulated world."""

    @property
    def mean(self) -> float:
        """The long-run mean reward, by which regret is measured."""

    def steps(self, generator: np.random.Generator) -> Iterator[Step]:
        """The arm's endless sequence in one run."""


class Chain:
    """A Markov chain that starts from its stationary law."""

    def __init__(self, transitions: ArrayLike, rewards: Sequence[float]) -> None:
        matrix = stochastic_matrix(transitions, len(rewards))
        law = _stationary_law(matrix)
        self.mean = float(law @ rewards)
        self._steps = list(enumerate(rewards))
        self._start: list[float] = law.cumsum()[:-1].tolist()
        self._rows: list[list[float]] = matrix.cumsum(axis=1)[:, :-1].tolist()

    def steps(self, generator: np.random.Generator) -> Iterator[Step]:
        rows, steps, row = self._rows, self._steps, self._start
        while True:
            for uniform in generator.random(_CHUNK).tolist():
                state = bisect_right(row, uniform)
                row = rows[state]
                yield steps[state]


def _stationary_law(matrix: Floats) -> Floats:
    """Also for a chain with states that it leaves for good, such as an arm that is always down."""
    lasting = reachable(matrix > 0).all(axis=0)
    if not lasting.any():
        raise InvalidModel("transitions have two sets of states that never meet, so no one mean")
    law = np.zeros(len(matrix))
    law[lasting] = stationary_law(matrix[np.ix_(lasting, lasting)])
    return law


@dataclass(frozen=True)
class Independent:
    """Independent values from a family that has no states."""

    family: Family
    mean: float

    def steps(self, generator: np.random.Generator) -> Iterator[Step]:
        chunks = (self._values(generator).tolist() for _ in count())
        return zip(repeat(NO_STATE), chain.from_iterable(chunks))

    def _values(self, generator: np.random.Generator) -> np.ndarray:
        match self.family:
            case Gaussian(sigma=sigma):
                return generator.normal(self.mean, sigma, _CHUNK)
            case Poisson():
                return generator.poisson(self.mean, _CHUNK).astype(float)
            case Exponential():
                return generator.exponential(self.mean, _CHUNK)
        raise InvalidModel(f"cannot simulate the family {type(self.family).__name__}")


class Recording:
    """Recorded states, played from a random start and wrapping around."""

    def __init__(self, states: ArrayLike, rewards: Sequence[float]) -> None:
        self._states = np.asarray(states, dtype=np.min_scalar_type(len(rewards)))
        self._steps = list(enumerate(rewards))
        self.mean = float(np.asarray(rewards)[self._states].mean())

    def steps(self, generator: np.random.Generator) -> Iterator[Step]:
        states = self._states.data
        start = int(generator.integers(len(states)))
        endless = chain(states[start:], chain.from_iterable(repeat(states)))
        return map(self._steps.__getitem__, endless)
