"""Random numbers that depend only on a seed and the round."""

from collections.abc import Callable

import numpy as np

from service.core.errors import InvalidModel
from service.core.families.base import Floats

_DRAWS_PER_BLOCK = 2048

Distribution = Callable[[np.random.Generator, tuple[int, int]], Floats]
"""Fills an array of that shape, rounds by arms, with independent draws."""


def _standard_normal(generator: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return generator.standard_normal(shape)


def uniform(generator: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return generator.random(shape)


class Draws:
    """One draw for each arm and round, the same after a restart and on any replica.

    Seeding a generator costs more than a decision, so each serves a block of rounds. Two
    `stream`s of one seed are independent.
    """

    def __init__(
        self, seed: int, distribution: Distribution = _standard_normal, stream: int = 0
    ) -> None:
        if not 0 <= seed < 2**64:
            raise InvalidModel("a seed is a whole number from 0 to 2**64 - 1")
        self._seed = seed
        self._distribution = distribution
        self._stream = stream
        self._arms = 0
        self._first_round = 0
        self._block: Floats = np.empty((0, 0))

    def at(self, round_: int, arms: int) -> Floats:
        """That round's draws. The caller must not change them."""
        row = round_ - self._first_round
        if arms != self._arms or not 0 <= row < len(self._block):
            rounds = max(1, _DRAWS_PER_BLOCK // arms)
            row = round_ % rounds
            self._arms, self._first_round = arms, round_ - row
            key = (self._stream, arms, self._first_round)
            generator = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))
            self._block = self._distribution(generator, (rounds, arms))
        draws: Floats = self._block[row]
        return draws

    def span(self, round_: int, rounds: int, arms: int) -> Floats:
        """A row for each round from that one on: up to that many, as far as its block goes."""
        self.at(round_, arms)
        return self._block[round_ - self._first_round :][:rounds]
