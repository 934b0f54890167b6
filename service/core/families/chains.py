"""Stationary laws, variances, Perron vectors and likelihoods of finite Markov chains."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from service.core.families.base import Floats

Flags = NDArray[np.bool_]

_MAX_SQUARINGS = 60
_RANK_ONE = 1e-9
_MAX_RESCALING = 1e-30
_NEGLIGIBLE = 1e-150
# Pseudo-counts in a row of the Dirichlet mixture: those placed as the model has it, and evenly.
_CONCENTRATIONS = (1.0, 30.0, 1000.0)
_EVEN_PRIOR = 0.1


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


def perron_chains(log_weights: Floats) -> tuple[Floats, Floats]:
    """For a stack of irreducible A = exp(log_weights) ≤ 1, the chains A(x,y)·v(y) / (ρ·v(x)).

    Returns them and their stationary laws. General eigenvalue routines are slow, and lose digits
    on sticky chains. Repeated squaring never subtracts, so even tiny probabilities stay accurate.
    """
    log_vectors, laws = _square_until_rank_one(np.exp(log_weights))
    logits = log_weights + log_vectors[:, None, :]
    chains = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return chains / chains.sum(axis=-1, keepdims=True), laws


def _square_until_rank_one(matrices: Floats) -> tuple[Floats, Floats]:
    stack, states, _ = matrices.shape
    ones = np.ones(states)
    # Adding about ρ to the diagonal changes no eigenvector, and makes a periodic chain converge.
    power = matrices / _rough_roots(matrices)[:, None, None] + np.eye(states)
    log_vectors, laws = np.zeros((stack, states)), np.empty((stack, states))
    unsettled = np.arange(stack)
    settled_for = np.zeros(stack, dtype=int)
    for squaring in range(_MAX_SQUARINGS):
        # Rescaling the states by the row sums keeps every entry that matters in range.
        sums = power @ ones
        largest = sums.max(axis=-1, keepdims=True)
        scales = np.maximum(sums / largest, _MAX_RESCALING)
        log_vectors[unsettled] += np.log(scales)
        power *= scales[:, None, :]
        power /= (scales * largest)[:, :, None]
        diagonals = np.einsum("nii->ni", power)
        traces = diagonals @ ones
        done = (settled_for >= 2) | (squaring == _MAX_SQUARINGS - 1)
        if done.any():
            laws[unsettled[done]] = diagonals[done] / traces[done, None]
            if done.all():
                break
            power, traces = power[~done], traces[~done]
            unsettled, settled_for = unsettled[~done], settled_for[~done]
        if squaring > 3:
            power[power < _NEGLIGIBLE] = 0.0  # Subnormal products are a hundred times slower.
        power = power @ power
        rank_one = np.abs(np.einsum("nii->n", power) - traces**2) <= _RANK_ONE * traces**2
        settled_for = (settled_for + 1) * rank_one
    return log_vectors, laws


def _rough_roots(matrices: Floats, steps: int = 8) -> Floats:
    vectors = np.ones((*matrices.shape[:2], 1))
    roots = np.ones(len(matrices))
    for _ in range(steps):
        vectors = matrices @ vectors
        growth = vectors.max(axis=(1, 2))
        vectors /= growth[:, None, None]
        roots *= growth ** (1 / steps)
    return roots


def log_likelihoods(counts: Floats, chains: Floats) -> Floats:
    """Of each matrix of transition counts under its chain. A 0 in a chain counts as 1e-300."""
    return np.asarray(np.einsum("nxy,nxy->n", counts, np.log(np.maximum(chains, 1e-300))))


def rival_log_likelihoods(counts: Floats, chains: Floats) -> Floats:
    """The log-likelihoods under a Dirichlet mixture of all chains around `chains`.

    A mixture pays for its freedom, so its lead over the true chain exceeds ln(1/α) at any time
    with probability α at most (Ville's inequality).
    """
    stack, row, column = np.nonzero(counts)
    seen, totals = counts[stack, row, column], counts.sum(axis=-1)
    modelled = chains[stack, row, column]
    rivals = []
    for belief in _CONCENTRATIONS:
        cell_prior = belief * modelled + _EVEN_PRIOR / counts.shape[-1]
        row_prior = belief + _EVEN_PRIOR
        by_cell = np.bincount(stack, gammaln(cell_prior + seen) - gammaln(cell_prior), len(counts))
        rivals.append(by_cell - (gammaln(row_prior + totals) - gammaln(row_prior)).sum(axis=-1))
    return np.asarray(np.logaddexp.reduce(rivals) - np.log(len(rivals)))
