"""Weighs transition counts against the probabilities that a model gives them."""

import numpy as np
from scipy.special import gammaln

from service.core.families.base import Floats

# How many transitions' worth of belief each rival puts in the model's own row.
_CONCENTRATIONS = (1.0, 30.0, 1000.0)
_OPEN_MIND = 0.1  # And how many it spreads evenly over all states.


def log_likelihoods(counts: Floats, chains: Floats) -> Floats:
    """For each of a stack of count matrices. What a chain forbids is merely very unlikely."""
    return np.asarray(np.einsum("nxy,nxy->n", counts, np.log(np.maximum(chains, 1e-300))))


def rival_log_likelihoods(counts: Floats, chains: Floats) -> Floats:
    """The same under a Dirichlet mixture of all chains around `chains`.

    A mixture pays for its freedom, so its lead over the true chain exceeds ln(1/α) at any time
    with probability α at most (Ville's inequality).
    """
    stack, row, column = np.nonzero(counts)
    seen, totals = counts[stack, row, column], counts.sum(axis=-1)
    modelled = chains[stack, row, column]
    rivals = []
    for belief in _CONCENTRATIONS:
        cell_prior, row_prior = (
            belief * modelled + _OPEN_MIND / counts.shape[-1],
            belief + _OPEN_MIND,
        )
        by_cell = np.bincount(stack, gammaln(cell_prior + seen) - gammaln(cell_prior), len(counts))
        rivals.append(by_cell - (gammaln(row_prior + totals) - gammaln(row_prior)).sum(axis=-1))
    return np.asarray(np.logaddexp.reduce(rivals) - np.log(len(rivals)))
