"""The members of a Markov family and their cumulants, with means rescaled to run from 0 to 1."""

from fractions import Fraction

import numpy as np

from service.core.errors import InvalidModel
from service.core.families.base import Floats
from service.core.families.chains import Flags, advantages, perron_chains, reachable, surprises

POINT = np.dtype(
    [
        ("theta", float),
        ("mean", float),
        ("gap", float),  # From the mean to the end that θ leans towards.
        ("variance", float),  # Λ''
        ("skew", float),  # Λ'''
        ("spread", float),  # The variance of one reward.
    ]
)
Points = np.ndarray[tuple[int], np.dtype[np.void]]

_NARROWEST_RANGE = 1e-9
_ROUNDING = 1e-13
_CELLS_IN_CACHE = 32_768


class Tilting:
    """Computes members exactly, at the price of a Perron vector each."""

    def __init__(self, transitions: Floats, rewards: Floats) -> None:
        edges = transitions > 0
        bottom, above_bottom = _best_cycle(edges, -rewards)
        self.highest, below_top = _best_cycle(edges, rewards)
        self.lowest = 0.0 - bottom
        self.width = self.highest - self.lowest
        if self.width <= _NARROWEST_RANGE * np.ptp(rewards):
            raise InvalidModel(
                "every cycle of states has the same mean reward, so no arm can be better; "
                "allow more transitions, such as staying in a state"
            )
        self.states = len(rewards)
        self.rewards = (rewards - self.lowest) / self.width
        self._shortfalls = np.stack([above_bottom, below_top]) / self.width
        with np.errstate(divide="ignore"):
            self._log_transitions = np.log(transitions)

    def members(self, thetas: Floats) -> tuple[Floats, Floats]:
        """P_θ and its stationary law, for each θ."""
        penalties = np.abs(thetas)[:, None, None] * self._shortfalls_for(thetas)
        return perron_chains(self._log_transitions - penalties)

    def points(self, thetas: Floats) -> Points:
        step = _CELLS_IN_CACHE // self.states**2
        starts = range(0, len(thetas), step)
        return np.concatenate([self._points(thetas[start : start + step]) for start in starts])

    def _shortfalls_for(self, thetas: Floats) -> Floats:
        return self._shortfalls.take((thetas > 0).astype(int), axis=0)

    def _points(self, thetas: Floats) -> Points:
        chains, laws = self.members(thetas)
        gaps, shocks = surprises(chains, laws, self._shortfalls_for(thetas))
        weighted = chains * shocks
        variance_from = (weighted * shocks).sum(axis=-1)
        variances = (laws * variance_from).sum(axis=-1)
        # A shock adds to the third cumulant itself, and through the variance that follows it.
        later = advantages(chains, laws, variance_from - variances[:, None])
        skew_from = (weighted * (shocks**2 + 3 * later[:, None, :])).sum(axis=-1)
        points = np.empty(len(thetas), dtype=POINT)
        points["theta"], points["gap"], points["variance"] = thetas, gaps, variances
        points["mean"] = np.where(thetas > 0, 1 - gaps, gaps)
        points["skew"] = np.where(thetas > 0, -1, 1) * (laws * skew_from).sum(axis=-1)
        points["spread"] = (laws * (self.rewards - points["mean"][:, None]) ** 2).sum(axis=-1)
        return points


def _best_cycle(edges: Flags, rewards: Floats) -> tuple[float, Floats]:
    """The highest mean reward of a cycle, and each transition's shortfall against it.

    Shortfalls are never negative, and around any cycle they sum to what it earns less than a
    best one would in as many steps. Tilting by them in place of the rewards cannot overflow.
    """
    gains = np.where(edges, rewards - rewards.max(), -np.inf)
    # Karp's algorithm. Row k holds the most that k steps from each state can gain.
    states = len(rewards)
    walks = np.zeros((states + 1, states))
    for steps in range(states):
        walks[steps + 1] = (gains + walks[steps]).max(axis=1)
    lengths = np.arange(states)[:, None]
    best = ((walks[-1] - walks[:-1]) / (states - lengths)).min(axis=0).max()
    head_start = (walks[:-1] - best * lengths).max(axis=0)
    shortfalls = np.where(edges, best - gains + head_start[:, None] - head_start, 0.0)
    shortfalls[shortfalls <= _ROUNDING * states * (head_start.max() - best)] = 0.0
    cycle = _some_cycle(edges & (shortfalls == 0))
    # Rounded once, so that a sample mean which sits on the end compares equal to it.
    return float(sum(map(Fraction, rewards[cycle].tolist())) / len(cycle)), shortfalls


def _some_cycle(edges: Flags) -> list[int]:
    on_cycles = edges & reachable(edges).T
    path = [int(on_cycles.any(axis=1).argmax())]
    while (following := int(on_cycles[path[-1]].argmax())) not in path:
        path.append(following)
    return path[path.index(following) :]
