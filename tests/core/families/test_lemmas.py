"""The paper's concentration lemmas, checked on the family's own members and divergences."""

import itertools
import math

import numpy as np
import pytest

from service.core.families.markov import MarkovFamily
from tests.support import chains

GENERATORS = {
    "sticky": (chains.two_states(0.1, 0.15), [0, 1]),
    "three states": (np.array([[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.1, 0.1, 0.8]]), [0, 1, 2]),
}


@pytest.fixture(scope="module", params=GENERATORS.values(), ids=GENERATORS)
def family(request):
    return MarkovFamily(*request.param)


def root_and_vector(family, theta):
    return chains.perron(chains.tilted_matrix(family.transitions, family.rewards, theta))


def test_lemma_1_bounds_the_chance_of_ever_straying(family):
    steps, epsilon, mean = 300, 11.0, family.stationary_mean
    paths = chains.walks([family.transitions] * 20_000, steps, np.random.default_rng(1))
    counts = np.arange(1, steps + 1)
    means = family.rewards[paths].cumsum(axis=1) / counts
    seen, index = np.unique(means, return_inverse=True)
    divergences = np.array([family.divergence(x, mean) for x in seen.tolist()])[index]
    furthest = (counts * divergences * (means <= mean)).max(axis=1)
    vectors = [root_and_vector(family, theta)[1] for theta in -np.geomspace(1e-3, 30, 50)]
    constant = max(vector.max() / vector.min() for vector in vectors)
    bound = constant * math.e * math.ceil(epsilon * math.log(steps)) * math.exp(-epsilon)
    assert (furthest >= epsilon).mean() <= bound < 0.05
    # The tail falls like e^−ε, so the divergence is not simply too small to stray.
    assert (furthest >= 3).mean() / (furthest >= 5).mean() == pytest.approx(math.e**2, rel=0.3)


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_lemma_2_bounds_the_exact_tail_and_has_its_rate(family, share):
    steps = 600
    total = round(steps * (family.stationary_mean * (1 - share) + family.highest * share))
    chances = np.zeros((len(family.rewards), 2 * steps + 1))  # By state and total reward.
    chances[0, 0] = 1
    for _ in range(steps):
        moved = zip(family.transitions.T @ chances, family.rewards, strict=True)
        chances = np.array([np.roll(row, int(reward)) for row, reward in moved])
    tail = chances[:, total:].sum()
    vector = root_and_vector(family, family.theta(total / steps))[1]
    chernoff = math.exp(-steps * family.divergence(total / steps, family.stationary_mean))
    assert chernoff / 200 < tail <= vector.max() / vector.min() * chernoff


@pytest.mark.parametrize("theta", [-2.0, -0.1, 0.7])
def test_lemma_3_is_the_likelihood_ratio_and_so_a_martingale(family, theta):
    vector, mean, member = (
        root_and_vector(family, theta)[1],
        family.mean(theta),
        family.member(theta),
    )
    log_root = theta * mean - family.divergence(mean, family.stationary_mean)
    for steps in (1, 2, 5):
        expectation = 0.0
        for rest in itertools.product(range(len(vector)), repeat=steps):
            path = np.array([0, *rest])
            exponent = theta * family.rewards[path[1:]].sum() - steps * log_root
            martingale = vector[path[-1]] / vector[0] * math.exp(exponent)
            chance = family.transitions[path[:-1], path[1:]].prod()
            assert chance * martingale == pytest.approx(member[path[:-1], path[1:]].prod())
            expectation += chance * martingale
        assert expectation == pytest.approx(1)
