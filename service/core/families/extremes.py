"""The ends of a Markov family's range: the best and the worst cycle of states."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from service.core.families.base import Floats
from service.core.families.chains import Flags, reachable

_ROUNDING = 1e-13


@dataclass(frozen=True, slots=True)
class Extreme:
    """The highest mean reward of a cycle, and what each transition loses against it.

    `shortfalls` are never negative, and around any cycle they sum to what it earns less than a
    best one would in as many steps. Tilting by them in place of the rewards cannot overflow.
    """

    mean: float
    shortfalls: Floats


def best_cycle(edges: Flags, rewards: Floats) -> Extreme:
    """For the worst cycle, negate the rewards."""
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
    return Extreme(float(sum(map(Fraction, rewards[cycle].tolist())) / len(cycle)), shortfalls)


def _some_cycle(edges: Flags) -> list[int]:
    on_cycles = edges & reachable(edges).T
    path = [int(on_cycles.any(axis=1).argmax())]
    while (following := int(on_cycles[path[-1]].argmax())) not in path:
        path.append(following)
    return path[path.index(following) :]
