"""Turns non-negative matrices into Markov chains by their Perron vectors.

General eigenvalue routines lose digits on sticky chains and are slow. Repeated squaring only adds
and multiplies non-negative numbers, so even tiny probabilities keep their relative accuracy.
"""

import numpy as np

from service.core.families.base import Floats

_MAX_SQUARINGS = 60
_RANK_ONE = 1e-9
_MAX_RESCALING = 1e-30
_NEGLIGIBLE = 1e-150


def perron_chains(log_weights: Floats) -> tuple[Floats, Floats]:
    """For a stack of irreducible A = exp(log_weights) ≤ 1, the chains A(x,y)·v(y) / (ρ·v(x)).

    Returns them and their stationary laws.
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
