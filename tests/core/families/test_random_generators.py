"""Properties of the family on seeded random generators of every awkward kind."""

import itertools
import math

import numpy as np
import pytest

from service.core.families.markov import MarkovFamily
from tests.support import chains


def weights(kind, states, random):
    dense = random.uniform(0.05, 1, (states, states))
    rows, columns = np.indices(dense.shape)
    return {
        "dense": dense,
        "sparse": dense * ((random.random(dense.shape) < 0.3) | (columns == (rows + 1) % states)),
        "periodic": dense * ((rows + columns) % 2),
        "birth-death": dense * (abs(rows - columns) <= 1),
        "sticky": dense + 1e4 * np.eye(states),
    }[kind]


def rewards_of(kind, states, random):
    return {
        "plain": np.sort(random.normal(size=states)),
        "tied": np.arange(states) // 2 * 0.1,
        "offset": 1e11 + 1e6 * np.sort(random.permutation(1000)[:states]),
    }[kind]


CASES = [
    *itertools.product(
        ["dense", "sparse", "periodic", "birth-death", "sticky"], ["plain", "tied", "offset"], [6]
    ),
    ("sparse", "plain", 64),
]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "-".join(map(str, case)))
def family(request):
    shape, rewards, states = request.param
    random = np.random.default_rng(CASES.index(request.param))
    matrix = weights(shape, states, random)
    return MarkovFamily(
        matrix / matrix.sum(axis=1, keepdims=True), rewards_of(rewards, states, random)
    )


def unit_rewards(family):
    return (family.rewards - family.rewards.min()) / np.ptp(family.rewards)


def test_members_and_divergences_agree_with_the_definition(family):
    scale = 1 - family.transitions.diagonal().min()
    thetas = scale * np.array([-3, -0.5, 0, 0.05, 2])
    members = [chains.member(family.transitions, unit_rewards(family), theta) for theta in thetas]
    width = np.ptp(family.rewards)
    means = [family.rewards.min() + width * chains.law(m) @ unit_rewards(family) for m in members]
    for theta, member, mean in zip(thetas, members, means, strict=True):
        assert family.member(theta / width) == pytest.approx(member, abs=1e-9)
        assert family.mean(theta / width) == pytest.approx(mean, abs=1e-9 * width)
        assert family.member_with_mean(mean) == pytest.approx(member, abs=1e-6)
    for (x, one), (y, other) in itertools.permutations(zip(means, members, strict=True), 2):
        expected = chains.kl_rate(one, other)
        assert family.divergence(x, y) == pytest.approx(expected, rel=1e-6, abs=1e-14)


def test_the_ends_are_the_best_and_worst_mean_of_a_closed_walk(family):
    for sign, end in ((1, family.highest), (-1, family.lowest)):
        step = np.where(family.transitions > 0, sign * family.rewards, -np.inf)
        walks, best = step, -np.inf
        for length in range(1, len(step) + 1):
            best = max(best, walks.diagonal().max() / length)
            walks = (walks[:, :, None] + step).max(axis=1)
        assert end == pytest.approx(sign * best, rel=1e-12, abs=1e-12)


def test_every_member_generates_the_same_family(family):
    x, middle, y = np.linspace(family.lowest, family.highest, 7)[[0, 4, 5]]
    other = MarkovFamily(family.member_with_mean(middle), family.rewards)
    assert other.divergence(x, y) == pytest.approx(family.divergence(x, y), rel=1e-6)


def test_bounds_invert_the_divergence_on_both_sides(family):
    random, width = np.random.default_rng(0), family.highest - family.lowest
    means = np.append(random.uniform(family.lowest, family.highest, 60), [family.lowest] * 9)
    means = np.append(means, [family.highest] * 9)
    radii = 10 ** random.uniform(-11, 2, len(means)) * random.choice([-1, 1], len(means))
    for mean, radius, bound in zip(means, radii, family.bounds(means, radii), strict=True):
        step = math.copysign(1e-7 * width, radius)
        assert (bound - mean) * radius >= 0
        if abs(bound - mean) > abs(step):
            assert family.divergence(mean, bound - step) <= abs(radius)
        if family.lowest < bound + step < family.highest:
            assert family.divergence(mean, bound + step) >= abs(radius)
        if radius > 0:
            assert family.upper_bound(mean, 1, radius) == pytest.approx(bound, abs=abs(step))
        assert family.bounds(np.array([mean]), np.array([radius]))[0] == bound
