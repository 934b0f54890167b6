"""The ways in which an arm's rewards may remember each other, and which of them an arm follows.

A memory says that two rewards g rounds apart have the correlation `clarity`·`persistence`^g. With
a clarity of 1 the last reward tells all, as in a Markov chain. With less, rewards are noisy
readings of a level that drifts, which also stands in for a memory longer than a chain's.
"""

from itertools import pairwise

import numpy as np

from service.core.families.base import Floats
from service.core.statistics.recency import LONGEST_GAPS

_STICKY = (0.05, 0.15, 0.3, 0.5, 0.65, 0.8, 0.88, 0.94, 0.97, 0.985, 0.994, 0.998)
_ALTERNATING = (-0.2, -0.4, -0.6, -0.8, -0.95)
_NOISY = [(a, r) for a in (0.15, 0.35, 0.6, 0.8, 0.92) for r in (0.8, 0.93, 0.98, 0.995)]

MEMORIES = [(1.0, r) for r in (0.0, *_STICKY, *_ALTERNATING)] + _NOISY
"""Pairs of clarity and persistence. The first is no memory at all."""

_BELIEF = np.array([4.0] + [1.0] * len(_STICKY) + [0.3] * len(_ALTERNATING) + [0.45] * len(_NOISY))
_BELIEF /= _BELIEF.sum()
_NEIGHBOURHOOD = 0.1
_SHARE_OF_STRAYS = 0.15

CLARITY, PERSISTENCE = np.array(MEMORIES).T


def _correlations() -> Floats:
    rows = []
    for shorter, longest in pairwise((0, *LONGEST_GAPS)):
        gaps = np.arange(shorter + 1, longest + 1)
        rows.append(np.average(PERSISTENCE ** gaps[:, None], axis=0, weights=1 / gaps))
    return np.asarray([*rows, np.zeros(len(MEMORIES))] * CLARITY)


CORRELATIONS = _correlations()
"""By class of gap and by memory."""


def _distances() -> Floats:
    """How differently two memories forecast. Short gaps matter most."""
    weights = 1 / np.array([0.5, *range(2, len(CORRELATIONS) + 1)])
    differences = CORRELATIONS[:, :, None] - CORRELATIONS[:, None, :]
    return np.asarray(np.sqrt(np.tensordot(weights, differences**2, 1)))


def _kinship() -> Floats:
    """Row m is the chance of each memory for an arm whose kind has memory m."""
    near = np.exp(-_DISTANCES / _NEIGHBOURHOOD) * _BELIEF
    near /= near.sum(axis=1, keepdims=True)
    return np.asarray((1 - _SHARE_OF_STRAYS) * near + _SHARE_OF_STRAYS * _BELIEF)


_DISTANCES = _distances()
_KINSHIP = _kinship()


def belief_near(correlation: float) -> Floats:
    """A prior over memories for a chain said to have that correlation from step to step."""
    misses = np.where(CLARITY == 1, np.abs(PERSISTENCE - correlation), np.inf)
    return np.asarray(_KINSHIP[misses.argmin()])


class Memories:
    """Picks each arm's memory from its own evidence and from what is common among the arms.

    Arms of one experiment tend to be alike, so a rarely played one borrows from the others. No
    arm has more than a bounded say in what is common, and its own evidence overrules that.
    """

    def __init__(self, arms: int) -> None:
        self._likelihoods = np.ones((arms, len(MEMORIES)))
        self._given = np.zeros_like(self._likelihoods)
        self._votes = np.zeros_like(self._likelihoods)
        self._poll = np.log(_BELIEF)
        self._common = 0
        self.picked = np.zeros(arms, dtype=np.intp)

    def weigh(self, position: int, log_likelihoods: Floats, given: Floats | None) -> None:
        """Replaces an arm's evidence. `given` is the prior that the model's transitions imply."""
        likelihoods, votes = self._likelihoods[position], self._votes[position]
        np.exp(log_likelihoods - log_likelihoods[log_likelihoods.argmax(), ...], likelihoods)
        self._poll -= votes
        np.log(_KINSHIP.dot(likelihoods), votes)
        self._poll += votes
        if given is not None:
            self._given[position] = given

    def pick(self, weighed: list[int]) -> list[int]:
        """Updates `picked` once those arms are weighed. Returns them and others that moved."""
        common = int(self._poll.argmax())
        if common == self._common:
            for position in weighed:
                self.picked[position] = self._safest(position)
            return weighed
        self._common, before = common, self.picked
        self.picked = self._safest(slice(None))
        return list({*weighed, *np.flatnonzero(self.picked != before).tolist()})

    def _safest(self, arms: int | slice) -> np.ndarray:
        """The memory least far from the truth on average, which varies less than the likeliest."""
        posterior = self._likelihoods[arms] * (_KINSHIP[self._common] + self._given[arms])
        safest: np.ndarray = posterior.dot(_DISTANCES).argmin(-1)
        return safest
