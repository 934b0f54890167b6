"""Markov chains worked out the plain way, as a reference that shares no code with the service."""

from bisect import bisect

import numpy as np
from scipy.optimize import brentq


def two_states(up, down):
    return np.array([[1 - up, up], [down, 1 - down]])


def perron(matrix):
    roots, vectors = np.linalg.eig(matrix)
    largest = roots.real.argmax()
    return roots[largest].real, np.abs(vectors[:, largest])


def law(chain):
    vector = perron(np.transpose(chain))[1]
    return vector / vector.sum()


def tilted_matrix(generator, rewards, theta):
    return np.asarray(generator) * np.exp(theta * np.asarray(rewards, dtype=float))


def member(generator, rewards, theta):
    matrix = tilted_matrix(generator, rewards, theta)
    root, vector = perron(matrix)
    return matrix * vector / (root * vector[:, None])


def theta_of(generator, rewards, mean):
    return brentq(
        lambda theta: law(member(generator, rewards, theta)) @ rewards - mean, -8, 8, xtol=1e-15
    )


def kl_rate(chain, other):
    """The definition: the expected log-likelihood ratio of one step."""
    possible = chain > 0
    flows = (law(chain)[:, None] * chain)[possible]
    return flows @ np.log(chain[possible] / other[possible])


def walks(chains, steps, random):
    """One path from its stationary law for each of a stack of chains."""
    chains = np.asarray(chains)
    cumulative, runs = chains.cumsum(axis=-1)[..., :-1], np.arange(len(chains))
    laws = np.linalg.matrix_power((chains + np.eye(chains.shape[-1])) / 2, 2**24)[:, 0]
    states = (random.random((len(chains), 1)) > laws.cumsum(axis=1)[:, :-1]).sum(axis=1)
    paths = np.empty((len(chains), steps), dtype=int)
    for step in range(steps):
        paths[:, step] = states
        states = (random.random((len(chains), 1)) > cumulative[runs, states]).sum(axis=1)
    return paths


def walk(chain, steps, random):
    """One long path, in plain Python, which is quicker for a single chain."""
    cumulative = np.cumsum(chain, axis=1)[:, :-1].tolist()
    state, path = int(random.choice(len(chain), p=law(chain))), []
    for chance in random.random(steps).tolist():
        path.append(state)
        state = bisect(cumulative[state], chance)
    return path
