"""The rules for late, lost and excluded feedback, and for arms that come and go."""

from collections import Counter

import pytest

from service.core.assessment import ranking
from service.core.bandit import Bandit
from service.core.errors import InvalidModel
from service.core.families.iid import Bernoulli
from service.core.model import Model
from service.core.observation import NO_STATE, Observation
from service.core.policies.klucb import KLUCB
from service.core.policies.restless.policy import Restless
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson

MODEL = Model(Bernoulli(), (0.0, 1.0))
each_policy = pytest.mark.parametrize(
    "policy",
    [RoundRobinKLUCB, lambda: KLUCB(3), lambda: Thompson(0), lambda: Restless(0)],
    ids=["round_robin_klucb", "klucb", "thompson", "restless"],
)


def play(bandit, rounds, reward_of, excluded=frozenset()):
    """`reward_of` maps an arm and its play number to 0, 1, or None for a lost reward."""
    decisions = []
    for _ in range(rounds):
        decisions.append(decision := bandit.decide(excluded))
        for arm, number in zip(decision.arms, decision.play_numbers, strict=True):
            if (reward := reward_of(arm, number)) is not None:
                bandit.observe(arm, Observation(decision.round, number, int(reward), float(reward)))
    return decisions


def plays(decisions):
    return Counter(arm for decision in decisions for arm in decision.arms)


def remember(bandit, arm, rewards):
    for reward in rewards:
        bandit.remember(arm, reward, reward, NO_STATE)


@each_policy
def test_no_arm_wins_by_its_position_when_every_reward_is_zero(policy):
    counts = plays(play(Bandit(MODEL, policy(), 4), 1000, lambda *_: 0))
    assert min(counts[arm] for arm in range(4)) > 150


@each_policy
def test_a_tie_for_second_place_never_displaces_the_best_arm(policy):
    bandit = Bandit(MODEL, policy(), 3, 2)
    for arm, rewards in enumerate([[0, 0, 0, 1], [1], [0, 0, 0, 1]]):
        remember(bandit, arm, rewards * 400)
    assert all(decision.arms[0] == 1 for decision in play(bandit, 100, lambda *_: None))


@each_policy
def test_an_unobserved_arm_plays_on_its_turn_and_only_then(policy):
    bandit = Bandit(MODEL, policy(), 3, 2)
    play(bandit, 30, lambda arm, number: number % 2)
    bandit.add_arms(1)
    decisions = play(bandit, 20, lambda arm, number: None if arm == 3 else number % 2)
    assert [d.round - 30 for d in decisions if 3 in d.arms] == [4, 8, 12, 16, 20]
    assert all(d.explored == d.arms[-1] == 3 for d in decisions if 3 in d.arms)


def test_warm_up_returns_while_too_few_available_arms_are_observed():
    bandit = Bandit(MODEL, RoundRobinKLUCB(), 4, 2)
    play(bandit, 40, lambda arm, _: 1 if arm < 2 else None)
    assert [d.arms for d in play(bandit, 3, lambda *_: None, excluded={0})] == [[2, 3]] * 3


def test_enough_history_ends_warm_up():
    bandit = Bandit(MODEL, RoundRobinKLUCB(), 3)
    for arm, reward in enumerate([0, 0, 1]):
        remember(bandit, arm, [reward] * (50 + arm))
    assert bandit.decide().arms == [2]


def test_an_excluded_arm_keeps_its_place_at_the_head_of_the_queue():
    bandit = Bandit(MODEL, RoundRobinKLUCB(), 3)
    turns = [bandit.decide(out).challenger for out in ({0}, {0}, {0}, set(), set(), set())]
    assert turns == [1, 2, 1, 0, 2, 1]


@pytest.mark.parametrize("half_life", [None, 1000])
@pytest.mark.parametrize("absence", ["added", "retired", "excluded"])
def test_rounds_that_an_arm_missed_do_not_count_against_it(absence, half_life):
    def reward_of(arm, number):
        return arm == 2 or number % 2

    bandit = Bandit(MODEL, RoundRobinKLUCB(0.1), 2 if absence == "added" else 3, 1, half_life)
    if absence == "retired":
        bandit.set_active([2], False)
    play(bandit, 3000, reward_of, {2} if absence == "excluded" else set())
    if absence == "added":
        bandit.add_arms(1)
    bandit.set_active([2], True)
    assert plays(play(bandit, 30, reward_of))[2] >= 27


def test_eligibility_counts_plays_so_lost_rewards_do_not_unseat_a_leader():
    bandit = Bandit(MODEL, RoundRobinKLUCB(0.2), 3)
    decisions = play(bandit, 2000, lambda arm, n: 0 if arm else 1 if n % 50 == 1 else None)
    assert plays(decisions)[0] == 1998


def test_a_few_lucky_rewards_do_not_make_a_leader():
    bandit = Bandit(MODEL, RoundRobinKLUCB(), 3)
    play(bandit, 1000, lambda arm, _: arm == 0)
    remember(bandit, 0, [0] * 100)
    remember(bandit, 1, [1] * 50)
    remember(bandit, 2, [1] * 20)
    assert [round(arm.evidence.lifetime.mean, 2) for arm in bandit.arms] == [0.91, 0.98, 0.95]
    assert ranking(bandit) == [1, 0, 2]  # An arm needs 1,000 / 30 plays to lead.


def test_a_reward_out_of_order_without_its_neighbours_is_refused():
    bandit = Bandit(MODEL, RoundRobinKLUCB(), 2)
    bandit.observe(0, Observation(5, 2, 1, 1.0))
    with pytest.raises(ValueError, match="neighbours"):
        bandit.observe(0, Observation(3, 1, 1, 1.0))


def test_delta_must_be_below_one_over_k():
    with pytest.raises(InvalidModel, match="1/K"):
        RoundRobinKLUCB(0.25).delta(4)
