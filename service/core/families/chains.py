"""Facts about any finite Markov chain."""

import numpy as np
from numpy.typing import NDArray

from service.core.families.base import Floats

Flags = NDArray[np.bool_]


def reachable(edges: Flags) -> Flags:
    """Entry (x, y) says whether some path of one or more edges leads from x to y."""
    paths = edges.astype(float)
    for _ in range(len(edges).bit_length()):
        paths = np.minimum(paths + paths @ paths, 1.0)
    return paths > 0


def stationary_law(chains: Floats) -> Floats:
    """The stationary law of an irreducible chain, or of each in a stack.

    Grassmann, Taksar and Heyman's elimination never subtracts, so sticky chains lose no digits.
    """
    reduced = np.array(chains, dtype=float)
    states = reduced.shape[-1]
    for last in range(states - 1, 0, -1):
        leaving = reduced[..., last, :last]
        reduced[..., :last, last] /= leaving.sum(axis=-1, keepdims=True)
        reduced[..., :last, :last] += reduced[..., :last, last, None] * leaving[..., None, :]
    law = np.zeros(reduced.shape[:-1])
    law[..., 0] = 1.0
    for state in range(1, states):
        law[..., state] = (law[..., :state] * reduced[..., :state, state]).sum(axis=-1)
        law /= law.sum(axis=-1, keepdims=True)
    return law


def streak_factors(chains: Floats, rewards: Floats) -> Floats:
    """By what factor dependence multiplies the variance of a long mean, for a stack of chains."""
    laws = stationary_law(chains)
    means, shocks = surprises(chains, laws, rewards)
    variances = np.einsum("nx,nxy,nxy,nxy->n", laws, chains, shocks, shocks)
    spreads = (laws * (rewards - means[:, None]) ** 2).sum(axis=-1)
    return np.asarray(variances / np.maximum(spreads, 1e-300))


def advantages(chains: Floats, laws: Floats, gains: Floats) -> Floats:
    """Solves Poisson's equation h − Ph = gains for a stack of chains.

    `gains` must average 0 under `laws`. Then h(x) is how much more a chain gains in the long run
    by starting in x than in its likeliest state.
    """
    stack, diagonal = np.arange(len(chains)), np.arange(chains.shape[-1])
    system = -chains
    system[:, diagonal, diagonal] = 0.0
    # The excess keeps the system regular when underflow has cut the chain in two.
    system[:, diagonal, diagonal] = 1e-40 - system.sum(axis=-1) * (1 + 1e-14)
    likeliest = laws.argmax(axis=-1)
    system[stack, likeliest, :] = system[stack, :, likeliest] = 0.0
    system[stack, likeliest, likeliest] = 1.0
    targets = gains.copy()
    targets[stack, likeliest] = 0.0
    return np.asarray(np.linalg.solve(system, targets[..., None])[..., 0], dtype=float)


def surprises(chains: Floats, laws: Floats, payoffs: Floats) -> tuple[Floats, Floats]:
    """Each chain's mean payoff a step, and by how much each transition moves its long-run total.

    `payoffs` go by transition or by new state. Surprises are uncorrelated, so their mean
    square is the asymptotic variance.
    """
    expected = (chains * payoffs).sum(axis=-1)
    means = (laws * expected).sum(axis=-1)
    ahead = advantages(chains, laws, expected - means[:, None])
    return means, payoffs - means[:, None, None] + (ahead[:, None, :] - ahead[:, :, None])
