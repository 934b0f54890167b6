import random
from collections import Counter

import numpy as np
import pytest
from scipy.optimize import brentq

from service.core.allocation import Allocation, Shares, inclusion_chances


def chances_within(weights, plays, shares):
    return inclusion_chances(weights, plays, *([bound] * len(weights) for bound in shares or ()))


@pytest.mark.parametrize(
    ("weights", "plays", "shares", "expected"),
    [
        ([3, 1], 1, None, [0.75, 0.25]),
        ([8, 1, 1], 2, None, [1, 0.5, 0.5]),
        ([1, 0, 0], 1, None, [1, 0, 0]),
        ([1, 0, 0], 2, None, [1, 0.5, 0.5]),
        ([0, 0], 1, None, [0.5, 0.5]),
        ([1, 0], 1, (0.5, 1), [0.5, 0.5]),
        ([1, 0, 0], 1, (0.1, 0.6), [0.6, 0.2, 0.2]),
        ([5, 1, 0], 1, (0.5, 1), [1 / 3] * 3),
        ([5, 1], 1, (0, 0.3), [0.5, 0.5]),
        ([5, 0], 2, (0, 0.3), [1, 1]),
        ([1, 1e-320, 5e-324], 3, None, [1, 1, 1]),
    ],
)
def test_chances_worked_by_hand(weights, plays, shares, expected):
    assert chances_within(weights, plays, shares) == pytest.approx(expected)


def test_too_few_arms_are_refused():
    with pytest.raises(ValueError, match="2 plays"):
        Allocation([1, 1, 1], 2, excluded={0, 1})


def test_chances_are_the_weights_scaled_and_clipped():
    generator = np.random.default_rng(0)
    for _ in range(200):
        count = int(generator.integers(2, 30))
        plays = int(generator.integers(1, count))
        weights = generator.lognormal(0, 3, count)
        even = plays / count
        shares = (generator.uniform(0, even), generator.uniform(even, 1))

        def clipped(log_scale, weights=weights, shares=shares):
            return np.clip(weights * np.exp(log_scale), *shares)

        log_scale = brentq(lambda x, plays=plays: clipped(x).sum() - plays, -60, 60)
        chances = chances_within(weights.tolist(), plays, shares)
        assert chances == pytest.approx(clipped(log_scale), abs=1e-9)


@pytest.mark.parametrize(("plays", "mixing"), [(1, 0), (2, 0), (3, 0), (3, 0.3), (2, 1)])
def test_propensities_are_how_often_each_arm_is_drawn_in_each_slot(plays, mixing):
    weights = [0.05, 0.5, 0.0, 0.2, 0.15, 0.1]
    allocation = Allocation(weights, plays, excluded={4}, shares=Shares(0.02, 0.9), mixing=mixing)
    grid = [((u + 0.5) / 500, (r + 0.5) / 30) for u in range(500) for r in range(30)]
    counts = Counter(place for point in grid for place in enumerate(allocation.draw(*point)))
    for arm in range(len(weights)):
        for slot in range(plays):
            frequency = counts[slot, arm] / len(grid)
            assert allocation.propensity(arm, slot) == pytest.approx(frequency, abs=0.002)


def test_slates_are_distinct_arms_best_first_even_at_the_ends_of_the_range():
    generator = random.Random(1)
    for _ in range(300):
        weights = [generator.choice([0, 1, generator.random() ** 20]) for _ in range(9)]
        plays = generator.randint(1, 8)
        allocation = Allocation(weights, plays, excluded={3})
        for uniform in (0.0, generator.random(), 1 - 2**-53):
            slate = allocation.draw(uniform)
            assert len(set(slate) - {3}) == plays
            assert [weights[arm] for arm in slate] == sorted(weights[arm] for arm in slate)[::-1]


def test_an_order_names_the_arms_and_their_slots():
    assert Allocation([1, 1, 1, 9], 3, order=[2, 0, 1]).draw(0.5) == [2, 0, 1]


@pytest.mark.parametrize(
    "allocation",
    [
        Allocation.control([3, 4], arms=5, plays=3, excluded={4}),
        Allocation([1, 2, 3, 4, 5], 3, mixing=0.3, slot_ranks=[2, 0, 1]),
        Allocation([1, 2, 3, 4, 5], 3, first=[1, 0, 2, 3], excluded={0}),
    ],
)
def test_fixed_first_arms_and_ranked_slots_have_exact_propensities(allocation):
    points, counts = (np.arange(90) + 0.5) / 90, np.zeros((5, 3))
    for uniform in points:
        for rotation in points:
            counts[allocation.draw(uniform, rotation), range(3)] += 1
    expected = np.array([allocation.propensities([arm] * 3) for arm in range(5)])
    assert counts / 90**2 == pytest.approx(expected, abs=0.01)


def test_floors_give_way_to_an_arms_own_bounds():
    shares = Shares.given({0: 0.97}, {1: 0.001})
    chances = Allocation([0, 0, 1], shares=shares, floor=0.1).chances
    assert chances == pytest.approx({0: 0.97, 1: 0.001, 2: 0.029})
