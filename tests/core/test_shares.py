import numpy as np
import pytest

from service.core.allocation import Shares, with_control
from service.core.bandit import Bandit
from service.core.families.iid import Bernoulli
from service.core.model import Model
from service.core.policies.klucb import KLUCB
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson
from service.core.policies.top_two import TopTwo
from service.core.policies.weighted import Fixed

COINS = Model(Bernoulli(), (0.0, 1.0))
ROUNDS = 1500
NOISE = 4 * 0.5 / ROUNDS**0.5


class LastArmsFirst:
    def choose(self, bandit, challenger, excluded):
        assert challenger not in excluded
        available = [
            position
            for position, arm in enumerate(bandit.arms)
            if arm.usage.active and position not in excluded
        ]
        return available[::-1][: bandit.plays], None


def observed(policy, arms, plays=1, model=COINS, seed=0):
    """Later arms are better, beyond doubt."""
    bandit = Bandit(model, policy, arms, plays, seed=seed)
    for arm in range(arms):
        for toss in range(100 * arms):
            state = int(toss < 100 * arm + 50)
            bandit.remember(arm, state, float(state), -1)
    return bandit


def shares_played(bandit, excluded=frozenset()):
    slates = [bandit.decide(excluded).arms for _ in range(ROUNDS)]
    assert {len(set(slate)) for slate in slates} == {bandit.plays}
    return np.bincount(np.ravel(slates), minlength=len(bandit.arms)) / ROUNDS


@pytest.mark.parametrize(
    ("plays", "bounds", "expected"),
    [
        (1, (0.1, 1), [0.1, 0.1, 0.1, 0.1, 0.6]),
        (1, (0, 0.4), [0, 0, 0.2, 0.4, 0.4]),
        (1, (0.1, 0.35), [0.1, 0.1, 0.1, 0.35, 0.35]),
        (2, (0.2, 1), [0.2, 0.2, 0.2, 0.4, 1]),
        (3, (0, 0.7), [0.2, 0.7, 0.7, 0.7, 0.7]),
        (4, (0.5, 0.9), [0.5, 0.8, 0.9, 0.9, 0.9]),
        (1, (0.3, 1), [0.2] * 5),
        (2, (0, 0.3), [0.4] * 5),
    ],
)
def test_a_policy_without_chance_keeps_to_the_bounds_and_wastes_nothing(plays, bounds, expected):
    bandit = observed(LastArmsFirst(), 5, plays)
    bandit.set_shares(Shares(*bounds))
    played = shares_played(bandit)
    assert played == pytest.approx(expected, abs=NOISE)
    assert all(got == want for got, want in zip(played, expected, strict=True) if want in (0, 1))


@pytest.mark.parametrize("policy", [RoundRobinKLUCB, KLUCB, Thompson])
def test_the_surplus_goes_to_the_next_best_arm(policy):
    bandit = observed(policy(), 4)
    bandit.set_shares(Shares(0.05, 0.6))
    assert shares_played(bandit) == pytest.approx([0.05, 0.05, 0.3, 0.6], abs=NOISE)


def test_excluded_and_retired_arms_get_no_share():
    bandit = observed(LastArmsFirst(), 6)
    bandit.set_shares(Shares(0.2, 1))
    bandit.set_active([1], False)
    played = shares_played(bandit, {3, 5})
    assert played == pytest.approx([0.2, 0, 0.2, 0, 0.6, 0], abs=NOISE)
    assert played[[1, 3, 5]].sum() == 0


def test_a_new_arm_is_held_to_the_bounds_and_not_given_a_quota():
    bandit = observed(RoundRobinKLUCB(), 3)
    bandit.set_shares(Shares(0.2, 0.3))
    shares_played(bandit)
    bandit.add_arms(1)
    assert 0.2 - NOISE < shares_played(bandit)[3] < 0.3 + NOISE


def test_the_very_first_decision_of_an_even_split_is_a_toss_with_a_known_chance():
    firsts = []
    for seed in range(200):
        bandit = Bandit(COINS, RoundRobinKLUCB(), 2, seed=seed)
        bandit.set_shares(Shares(0.5, 1))
        firsts.append(bandit.decide())
    assert 70 < sum(decision.arms[0] for decision in firsts) < 130
    assert all(decision.propensities == [0.5] for decision in firsts)


def test_the_arms_that_shares_bring_in_are_put_in_their_slots_by_the_policy():
    bandit = observed(LastArmsFirst(), 6, 3, Model(Bernoulli(), (0.0, 1.0), slots=(1, 0.5, 0.2)))
    bandit.set_shares(Shares(0.4, 1))
    for _ in range(100):
        arms = bandit.decide().arms
        assert arms == sorted(arms, reverse=True)


@pytest.mark.parametrize(
    "policy", [LastArmsFirst, RoundRobinKLUCB, Thompson, lambda: Thompson(0, True)]
)
def test_bounds_by_arm_hold_and_the_surplus_follows_the_ranking(policy):
    bandit = observed(policy(), 4)
    bandit.set_shares(Shares.given({0: 0.2}, {3: 0.5}))
    assert shares_played(bandit) == pytest.approx([0.2, 0, 0.3, 0.5], abs=NOISE)


@pytest.mark.parametrize("policy", [LastArmsFirst, TopTwo, Fixed])
def test_bounds_by_arm_hold_with_several_plays(policy):
    bandit = observed(policy(), 4, plays=2)
    bandit.set_shares(Shares.given({0: 0.7}, {3: 0.2, 2: 0.4}))
    played = shares_played(bandit)
    assert played[0] > 0.7 - NOISE
    assert (played[2:] < np.array([0.4, 0.2]) + NOISE).all()


def test_least_shares_that_leave_no_choice_have_known_propensities():
    bandit = observed(RoundRobinKLUCB(), 2)
    bandit.set_shares(Shares.given({0: 0.75, 1: 0.25}, None))
    made = {(*each.arms, *each.propensities) for each in (bandit.decide() for _ in range(50))}
    assert made == {(0, 0.75), (1, 0.25)}


@pytest.mark.parametrize(
    ("given", "least"),
    [
        (None, 0.1),
        (Shares(0.2), 0.2),
        (Shares.given(None, {0: 0.03}), 0.03),
        (Shares.given({1: 0.95}, None), 0.05),
    ],
)
def test_the_control_gets_a_tenth_unless_the_users_bounds_say_otherwise(given, least):
    bandit = observed(Thompson(propensities=True), 3)
    bandit.set_shares(with_control(given, 0, range(3), 1))
    assert bandit.propensities([0]) == pytest.approx([least])
