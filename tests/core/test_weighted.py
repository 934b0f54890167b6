"""`fixed`, `top_two`, and the weights that `thompson` publishes."""

import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from service.core.bandit import Bandit
from service.core.families.iid import Bernoulli
from service.core.model import Model
from service.core.policies.thompson.policy import Thompson
from service.core.policies.top_two import TopTwo
from service.core.policies.weighted import Fixed

COINS = Model(Bernoulli(), (0.0, 1.0))


def knowing(policy, rates, tosses=400, plays=1):
    bandit = Bandit(COINS, policy, len(rates), plays)
    for arm, rate in enumerate(rates):
        for toss in range(tosses):
            bandit.remember(arm, int(toss < tosses * rate), float(toss < tosses * rate), -1)
    return bandit


def chances(bandit, excluded=frozenset()):
    return [bandit.propensities([arm], excluded)[0] for arm in range(len(bandit.arms))]


def test_fixed_keeps_its_split_whatever_is_earned():
    bandit = knowing(Fixed(weights=[6, 3, 1]), [0.1, 0.5, 0.9])
    assert chances(bandit) == pytest.approx([0.6, 0.3, 0.1])
    assert chances(bandit, {0}) == pytest.approx([0, 0.75, 0.25])
    played = np.bincount([bandit.decide().arms[0] for _ in range(2000)]) / 2000
    assert played == pytest.approx([0.6, 0.3, 0.1], abs=0.04)


def test_fixed_gives_a_later_arm_the_mean_weight_and_a_retired_one_none():
    bandit = Bandit(COINS, Fixed(weights=[9, 1]), 2)
    bandit.decide()
    bandit.add_arms(1)
    bandit.set_active([0], False)
    assert chances(bandit) == pytest.approx([0, 1 / 6, 5 / 6])


def test_fixed_puts_every_arm_in_every_slot_alike():
    bandit = Bandit(replace(COINS, slots=(1, 0.5)), Fixed(), 4, plays=2)
    decisions = [bandit.decide() for _ in range(1000)]
    assert np.allclose([decision.propensities for decision in decisions], 0.25)
    firsts = np.bincount([decision.arms[0] for decision in decisions]) / 1000
    assert firsts == pytest.approx([0.25] * 4, abs=0.05)


def test_top_two_splits_two_arms_evenly_however_far_apart():
    assert chances(knowing(TopTwo(), [0.1, 0.9])) == pytest.approx([0.5, 0.5])


def test_top_two_plays_the_leader_and_the_rival_that_is_least_beaten():
    hopeless, rival, leader, behind = chances(knowing(TopTwo(), [0.1, 0.55, 0.6, 0.5]))
    assert min(rival, leader) > 0.3
    assert 0 < hopeless < behind < rival / 2


def test_top_two_keeps_playing_a_rival_that_may_only_have_been_unlucky():
    """It is 1.4 standard errors behind. Starving such arms puts off `close` when many tie."""
    _, level, unlucky = chances(knowing(TopTwo(), [0.6, 0.6, 0.55]))
    assert level / 3 < unlucky < level / 2


def test_top_two_settles_the_line_between_leaders_and_rivals():
    bandit = knowing(TopTwo(), [0.9, 0.55, 0.5, 0.1], plays=2)
    assert np.bincount(np.ravel([bandit.decide().arms for _ in range(300)]))[1:3].min() > 240


@pytest.mark.parametrize("policy", [Thompson(propensities=True), TopTwo()])
def test_weights_move_only_with_evidence(policy):
    toss, bandit = random.Random(0).random, Bandit(COINS, policy, 100)
    for arm in list(range(100)) * 20:
        bandit.reward(bandit.serve([arm]), value=toss() < 0.1)
    bandit.decide()
    before = bandit.weights()
    bandit.round += 500
    assert bandit.weights() == before
    bandit.reward(bandit.serve([0]), value=0)
    assert np.abs(np.subtract(bandit.weights().weights, before.weights)).sum() < 0.05


def test_another_policy_does_not_draw_from_the_weights_of_the_last():
    bandit = knowing(Thompson(propensities=True), [0.1, 0.9])
    bandit.decide()
    bandit.set_policy(TopTwo())
    assert chances(bandit) == pytest.approx([0.5, 0.5])


def test_a_price_acts_at_once_and_spares_a_dear_new_arm_its_turn():
    bandit = knowing(Thompson(), [0.5, 0.9])
    bandit.decide()
    bandit.add_arms(1)
    bandit.quote = SimpleNamespace(penalties=np.array([0, 0.6, 2.0]), floors=np.array([1, 1, 0]))
    assert chances(bandit) == pytest.approx([1, 0, 0], abs=0.01)
    assert not any(bandit.decide().arms == [2] for _ in range(100))


def test_thompson_is_not_misled_by_an_arm_that_is_excluded_for_those_who_convert_less():
    toss, bandit = random.Random(0).random, Bandit(COINS, Thompson(), 2)
    for _ in range(3000):
        is_cold = toss() < 0.5
        decision = bandit.decide({0} if is_cold else set())
        bandit.reward(decision, value=toss() < (0.02 if is_cold else (0.5, 0.65)[decision.arms[0]]))
    assert bandit.arms[1].evidence.lifetime.mean < 0.4
    assert sum(bandit.decide().arms[0] for _ in range(100)) > 90
