"""Maximum likelihood for one shared generator P, with one tilt θ for each arm."""

import numpy as np
from scipy.optimize import minimize

from service.core.families.base import Floats
from service.core.families.chains import log_likelihoods, perron_chains, surprises
from service.core.families.markov import MarkovFamily

# Pseudo-counts, too small to outweigh data. Those added to each row keep unseen transitions
# possible. Those added to each arm keep θ finite for an arm that never left a state.
_IMAGINED_IN_A_ROW = 0.2
_IMAGINED_FOR_AN_ARM = 0.01
_RESTARTS = 12
_ITERATIONS = 40
_SETTLED = 1e-3  # A smaller gain in log-likelihood ends the search.


def fit_generator(counts: Floats, rewards: Floats) -> tuple[Floats, Floats]:
    """P and each arm's θ, from a stack of the arms' transition counts and rewards from 0 to 1."""
    states = len(rewards)
    imagined = np.full((1, states, states), _IMAGINED_IN_A_ROW / states)
    pooled = counts.sum(axis=0) + imagined[0]
    counts = counts + _IMAGINED_FOR_AN_ARM * pooled / pooled.sum()
    # The imagined rows belong to a last, typical arm.
    counts = np.concatenate([counts, imagined + _IMAGINED_FOR_AN_ARM * pooled / pooled.sum()])
    generator = pooled / pooled.sum(axis=1, keepdims=True)
    start = MarkovFamily(generator, rewards)
    arrivals = counts.sum(axis=1)
    means = (arrivals @ rewards + start.stationary_mean) / (arrivals.sum(axis=1) + 1)
    thetas = start.thetas(means)
    thetas[-1] = 0.0
    previous = -np.inf
    for _ in range(_RESTARTS):
        generator, thetas, reached = _climb(counts, rewards, generator, thetas)
        if reached - previous < _SETTLED:
            break
        previous = reached
    return generator, thetas[:-1]


def tilted(generator: Floats, rewards: Floats, thetas: Floats) -> tuple[Floats, Floats]:
    """P_θ and its stationary law for each θ, where P has no zeros."""
    tilts = thetas[:, None] * rewards - np.maximum(thetas, 0.0)[:, None]
    return perron_chains(np.log(generator) + tilts[:, None, :])


def _climb(
    counts: Floats, rewards: Floats, generator: Floats, thetas: Floats
) -> tuple[Floats, Floats, float]:
    """One run of L-BFGS, with each parameter measured in about its standard error."""
    states = len(rewards)
    pooled = counts.sum(axis=0)
    cell_errors = (pooled * (1 - pooled / pooled.sum(axis=1, keepdims=True)) + 1) ** -0.5
    chains, laws = tilted(generator, rewards, thetas)
    shocks = surprises(chains, laws, rewards)[1]
    information = np.einsum("nx,nxy->n", counts.sum(axis=2), chains * shocks**2)
    theta_errors = (information + (np.abs(thetas) + 1) ** -2) ** -0.5
    theta_errors[-1] = 0.0  # Only differences in θ matter, so the typical arm's stays 0.

    def unpack(steps: Floats) -> tuple[Floats, Floats]:
        moves = cell_errors * steps[: states**2].reshape(states, states)
        weights = np.maximum(generator * np.exp(np.clip(moves, -30, 30)), 1e-30)
        moved_thetas = thetas + theta_errors * steps[states**2 :]
        return weights / weights.sum(axis=1, keepdims=True), moved_thetas

    def loss(steps: Floats) -> tuple[float, Floats]:
        trial, trial_thetas = unpack(steps)
        value, slopes = _log_likelihood(counts, *tilted(trial, rewards, trial_thetas))
        shared = slopes.sum(axis=0)
        by_cell = cell_errors * (shared - trial * shared.sum(axis=1, keepdims=True))
        return -value, -np.append(by_cell, theta_errors * (slopes.sum(axis=1) @ rewards))

    found = minimize(
        loss,
        np.zeros(states**2 + len(thetas)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _ITERATIONS, "ftol": 1e-14, "gtol": 1e-3},
    )
    return *unpack(found.x), -float(found.fun)


def _log_likelihood(counts: Floats, chains: Floats, laws: Floats) -> tuple[float, Floats]:
    """Its value, and its gradient in each arm's ln A_θ."""
    # The Perron vector cancels along a sequence except at its two ends. `pull` is their term.
    ends = counts.sum(axis=1) - counts.sum(axis=2)
    system = (1 + 1e-14) * np.eye(counts.shape[-1]) - chains + laws[:, None, :]
    pull = np.linalg.solve(system.transpose(0, 2, 1), ends[..., None])[..., 0]
    expected_visits = counts.sum(axis=(1, 2))[:, None] * laws - pull
    gradient = counts - expected_visits[..., None] * chains
    return float(log_likelihoods(counts, chains).sum()), gradient
