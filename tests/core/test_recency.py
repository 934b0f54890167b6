import random
from itertools import pairwise

import numpy as np
import pytest

from service.core.observation import NO_STATE, Observation, ObservationOrder
from service.core.statistics.recency import (
    empty_recency,
    pair_sums,
    recent_observations,
    record_recency,
)

FIRST_GAP_OF_CLASS = [1, 2, 3, 5, 9, 17, 33, 65, 257, 1025]


def history(states, seed, start=0):
    """Observations with gaps of every class, and with some plays lost."""
    rng, round_, play, observations = random.Random(seed), start, 0, []
    for _ in range(200):
        round_ += rng.choice([1, 1, 1, 2, round(2 ** rng.uniform(0, 11))])
        play += rng.choice([1, 1, 1, 2, 9])
        state = rng.randrange(states) if states else NO_STATE
        value = 1.5 * state - 1 if states else rng.gauss(3, 2)
        observations.append(Observation(round_, play, state, value))
    return observations


def recorded(states, observations, half_life):
    recency, order = empty_recency(states), ObservationOrder()
    for observation in observations:
        record_recency(recency, [observation], order.insert(observation), half_life)
    return recency


def plain_sums(states, observations, half_life):
    by_gap = np.zeros((10, 4 if states == 2 else 6))
    transitions = np.zeros((states, states))
    for earlier, later in pairwise(observations):
        gap, x, y = later.round - earlier.round, earlier.value, later.value
        if states and gap == 1:
            continue
        weight = 0.5 ** ((observations[-1].round - later.round) / (half_life or np.inf))
        row = by_gap[sum(gap >= first for first in FIRST_GAP_OF_CLASS) - 1]
        if states == 2:
            row[2 * earlier.state + later.state] += weight
        else:
            row += weight * np.array([1, x, y, x * x, x * y, y * y])
        if states:
            transitions[earlier.state, later.state] += weight
    return np.append(by_gap, transitions if 3 <= states <= 8 else [])


@pytest.mark.parametrize("states", [0, 2, 3, 8, 9])
@pytest.mark.parametrize("half_life", [None, 1, 700.5])
@pytest.mark.parametrize("start", [0, 10**9])
def test_any_order_of_arrival_gives_the_sums_of_round_order(states, half_life, start):
    observations = history(states, seed=states, start=start)
    expected = plain_sums(states, observations, half_life)
    shuffled = random.Random(1).sample(observations, len(observations))
    in_order = recorded(states, observations, half_life)
    for arrivals in (observations, observations[::-1], shuffled):
        recency = recorded(states, arrivals, half_life)
        sums = np.array(pair_sums(recency, observations[-1].round, half_life))
        assert sums == pytest.approx(expected, abs=1e-9)
        assert recency == pytest.approx(in_order, abs=1e-6)


def test_the_last_eight_observations_are_kept():
    observations = [Observation(3 * play, play, NO_STATE, -play) for play in range(1, 21)]
    assert recent_observations(recorded(0, observations[:2], None)) == [(3, -1), (6, -2)]
    assert recent_observations(recorded(0, observations[::-1], None)) == [
        (3 * play, -play) for play in range(13, 21)
    ]
