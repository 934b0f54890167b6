"""What `restless` tells the report, and its choices for costs, amounts and pending plays."""

import random

import numpy as np
import pytest

from service.core.bandit import Bandit
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.model import Model
from service.core.observation import NO_STATE
from service.core.policies.restless.policy import Restless
from tests.support.evidence import restarted

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

COINS = Model(Bernoulli(), (0.0, 1.0))
AMOUNTS = Model(None, amounts=True)


def play(bandit, rounds, reward):
    """`reward` takes the arm. Returns the arm of each round."""
    chosen = []
    for _ in range(rounds):
        decision = bandit.decide()
        chosen += decision.arms
        bandit.reward(decision, value=reward(decision.arms[0]))
    return chosen


@pytest.mark.parametrize(
    ("model", "usual", "dead"),
    [
        (COINS, lambda rng, quality: float(rng.random() < quality), 0.0),
        (COINS.minimizing(), lambda rng, quality: float(rng.random() > quality), 1.0),
        (AMOUNTS, lambda rng, quality: rng.gammavariate(9, quality), 0.0),
        (AMOUNTS.minimizing(), lambda rng, quality: rng.gammavariate(9, 0.1 / quality), 30.0),
        (Model(None), lambda rng, quality: rng.gauss(100 * quality, 10), -20.0),
    ],
)
def test_a_leader_that_dies_is_down_until_it_recovers(model, usual, dead):
    bandit, rng, qualities = Bandit(model, Restless(0), 3), random.Random(0), (0.95, 0.7, 0.5)
    assert bandit.current_means(0) == [None] * 3
    play(bandit, 500, lambda arm: usual(rng, qualities[arm]))
    assert bandit.down_arms() == []
    play(bandit, 500, lambda arm: usual(rng, qualities[arm]) if arm else dead)
    twin = restarted(bandit, Restless(0))
    means = twin.current_means(0)
    assert means == pytest.approx(bandit.current_means(0))
    assert twin.down_arms() == [0]
    assert means[0] < means[1]
    play(bandit, 300, lambda arm: usual(rng, qualities[arm]))
    bandit.reward(bandit.serve([0]), value=usual(rng, 1.0))
    assert bandit.down_arms() == []


def test_rare_successes_are_not_taken_for_an_outage():
    bandit, rng = Bandit(COINS, Restless(0), 3), random.Random(0)
    for _ in range(30):
        play(bandit, 50, lambda arm: float(rng.random() < 0.02))
        assert bandit.down_arms() == []


def test_current_means_are_the_chances_that_the_true_chain_gives():
    # Each arm changes between 2 and 6 with a chance of 0.1 a round, so its long-run mean is 4.
    bandit, rng, values = Bandit(Model(None, (2.0, 6.0)), Restless(0), 3), random.Random(0), [2] * 3

    def reward(arm):
        values[:] = [8 - value if rng.random() < 0.1 else value for value in values]
        return values[arm]

    play(bandit, 3000, reward)
    latest = [arm.evidence.latest for arm in bandit.arms]
    truth = [4 + (seen.value - 4) * 0.8 ** (bandit.round + 1 - seen.round) for seen in latest]
    assert bandit.current_means(0) == pytest.approx(truth, abs=0.45)
    assert np.mean(bandit.long_run_means()) == pytest.approx(4, abs=0.25)
    assert np.mean([arm.evidence.lifetime.mean for arm in bandit.arms]) > 4.7


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (COINS, lambda rng, mean: float(rng.random() < mean / 4)),
        (Model(Gaussian(1.0)), lambda rng, mean: rng.normal(mean)),
        (Model(Poisson()), lambda rng, mean: float(rng.poisson(mean))),
        (Model(Exponential()), lambda rng, mean: rng.exponential(mean)),
        (Model(None), lambda rng, mean: rng.normal(1e6 + 1e3 * mean, 1e3)),
        (AMOUNTS, lambda rng, mean: 1e-3 * rng.lognormal() * (rng.random() < mean / 4)),
    ],
)
@pytest.mark.parametrize(("minimize", "best"), [(False, 0), (True, 1)])
def test_it_finds_the_best_arm_for_either_goal(model, draw, minimize, best):
    bandit = Bandit(model.minimizing() if minimize else model, Restless(0), 2)
    rng = np.random.default_rng(0)
    assert play(bandit, 400, lambda arm: draw(rng, (3, 1)[arm]))[-100:].count(best) > 80


def test_it_follows_spells_in_latencies_of_unknown_spread():
    bandit, rng = Bandit(AMOUNTS.minimizing(), Restless(0), 2), random.Random(0)

    def fast():
        return bandit.round // 60 % 2

    chosen = play(bandit, 1200, lambda arm: rng.gammavariate(9, 10 if arm == fast() else 40))
    assert np.mean([arm == (round_ + 1) // 60 % 2 for round_, arm in enumerate(chosen)]) > 0.8


def test_a_new_arm_takes_a_bounded_share_while_no_rewards_come():
    bandit = Bandit(COINS, Restless(0), 3)
    for arm, clicks in enumerate((9, 10, 11)):
        for step in range(1000):
            clicked = int(step * clicks % 1000 < clicks)
            bandit.remember(arm, clicked, float(clicked), NO_STATE)
    bandit.add_arms(1)
    for _ in range(3):
        bandit.reward(bandit.serve([3]), value=0)
    assert 100 <= sum(bandit.decide().arms == [3] for _ in range(5000)) <= 2500


@pytest.mark.parametrize("seed", range(3))
def test_a_leader_that_keeps_failing_stays_down_through_its_rivals_bad_spell(seed):
    bandit, rng = Bandit(COINS, Restless(seed), 2), random.Random(seed)

    def spells(arm):
        is_good = arm == 0 or bandit.round // 40 % 4
        return float(rng.random() < ((0.9, 0.8)[arm] if is_good else 0.05))

    play(bandit, 1_000, spells)
    for _ in range(100):
        bandit.reward(bandit.serve([0]), value=0.0)
    for _ in range(1_000):
        bandit.reward(bandit.serve([1]), value=spells(1))
        assert 0 in bandit.down_arms()


def test_a_leader_that_falls_silent_is_down_and_only_probed_until_it_answers():
    bandit, rng = Bandit(COINS, Restless(0), 3), random.Random(0)
    play(bandit, 1_000, lambda arm: float(rng.random() < (0.9, 0.5, 0.3)[arm]))
    unanswered = []
    for _ in range(400):
        decision = bandit.decide()
        if decision.arms == [0]:
            unanswered.append(decision)
        else:
            bandit.reward(decision, value=float(rng.random() < 0.4))
    assert bandit.down_arms() == [0]
    assert 30 < len(unanswered) < 80
    bandit.reward(unanswered[-1], value=1.0)
    assert bandit.down_arms() == []


def test_no_arm_is_down_when_all_reporting_stops_or_most_rewards_are_lost():
    bandit, rng = Bandit(COINS, Restless(0), 3), random.Random(0)
    for round_ in range(3_000):
        decision = bandit.decide()
        if round_ < 2_500 and rng.random() < 0.1:
            bandit.reward(decision, value=float(rng.random() < (0.7, 0.5, 0.3)[decision.arms[0]]))
        assert bandit.down_arms() == []
