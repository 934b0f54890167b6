import random
from dataclasses import replace

import numpy as np
import pytest

from service.core.allocation import Shares
from service.core.bandit import Bandit
from service.core.families.iid import Bernoulli
from service.core.model import Model
from service.core.policies.base import Request
from service.core.policies.thompson.policy import Thompson

COINS = Model(Bernoulli(), (0.0, 1.0))


def chances(bandit, excluded=frozenset()):
    """Arms by slots."""
    request = Request(bandit, 0, excluded)
    slates = ([arm] * bandit.plays for arm in range(len(bandit.arms)))
    return np.array([bandit.policy.propensities(request, slate) for slate in slates])


def knowing(rates):
    bandit = Bandit(COINS, Thompson(propensities=True), len(rates))
    for arm, rate in enumerate(rates):
        for toss in range(500):
            bandit.remember(arm, int(toss < 500 * rate), float(toss < 500 * rate), -1)
    return bandit


@pytest.mark.parametrize(
    ("plays", "slots", "shares"),
    [(1, None, None), (1, None, (0.1, 0.5)), (2, None, None), (3, (0.5, 1, 0.2), (0.3, 0.9))],
)
def test_arms_fill_slots_as_often_as_their_propensities_say(plays, slots, shares):
    rng, rounds = random.Random(0), 600
    bandit = Bandit(replace(COINS, slots=slots), Thompson(3, propensities=True), 5, plays)
    bandit.set_shares(shares and Shares(*shares))
    surplus, variance = np.zeros((2, 6, plays))
    for round_ in range(rounds):
        if round_ == 150:
            bandit.add_arms(1)
        if round_ == 450:
            bandit.set_active([4], False)
        excluded = {rng.randrange(4)} if round_ % 3 == 0 else set()
        expected = chances(bandit, excluded)
        assert expected.sum(axis=0) == pytest.approx(1)
        decision = bandit.decide(excluded)
        surplus[: len(expected)] -= expected
        variance[: len(expected)] += expected * (1 - expected)
        for slot, arm in enumerate(decision.arms):
            assert decision.propensities[slot] == expected[arm, slot] > 0
            surplus[arm, slot] += 1
            bandit.reward(decision, arm, rng.random() < 0.3 + 0.02 * arm)
    assert (np.abs(surplus) < 4 * np.sqrt(variance) + 1).all()


def test_a_hopeless_arm_keeps_a_small_chance():
    bandit = knowing([0.9, 0.1])
    for _ in range(3000):
        bandit.serve([0])
    assert 0.002 < chances(bandit)[1, 0] < 0.01


def test_the_next_best_arm_takes_what_the_leader_may_not():
    bandit = knowing([0.1, 0.9, 0.6, 0.3])
    for _ in range(1000):
        bandit.serve([1])
    assert chances(bandit, {1}).ravel() == pytest.approx([0, 0, 1, 0], abs=0.02)
    bandit.set_shares(Shares(0.05, 0.6))
    assert chances(bandit).ravel() == pytest.approx([0.05, 0.6, 0.3, 0.05])
