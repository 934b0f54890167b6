"""A leader that changes, beside a base rate that moves."""

import json
from dataclasses import replace

import numpy as np
import pytest

from service.core.bandit import Bandit
from service.core.families.iid import Bernoulli
from service.core.model import Model
from service.core.policies.restless.policy import Restless
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson
from service.core.policies.weighted import Fixed
from service.core.statistics.breaks import Breaks
from tests.support.evidence import restarted

COINS = Model(Bernoulli(), (0.0, 1.0))
USUAL, BROKEN, SLOW = (0.6, 0.36, 0.2), (0.1, 0.36, 0.2), (0.15, 0.09, 0.05)


def play(bandit, rounds, rates, size=lambda rng: 1.0, weights=(1.0,)):
    """In batches of 50. Returns each arm's share of the first slot."""
    rng, firsts = np.random.default_rng(bandit.round), np.zeros(len(rates))
    for _ in range(rounds // 50):
        for decision in [bandit.decide() for _ in range(50)]:
            firsts[decision.arms[0]] += 1
            for arm, weight in zip(decision.arms, weights, strict=True):
                value = (rng.random() < rates[arm] * weight) * size(rng)
                bandit.reward(decision, arm, value if bandit.model.sign > 0 else 1 - value)
    return firsts / rounds


def settled(policy, model=COINS, plays=1, rates=USUAL, **how):
    bandit = Bandit(model, policy, len(rates), plays, statistics=(Breaks,))
    play(bandit, 1500, rates, **how)
    assert bandit.statistic(Breaks).suspicion() is None
    return bandit, bandit.statistic(Breaks)


@pytest.mark.parametrize(
    ("model", "propensities", "how"),
    [
        (COINS, False, {}),
        (COINS, True, {}),
        (COINS.minimizing(), False, {}),
        (Model(None, (0.0, 1.0)), False, {}),
        (Model(None), False, {}),
        (Model(None, amounts=True), False, {"size": lambda rng: rng.lognormal(3, 0.5)}),
    ],
)
def test_thompson_leaves_a_broken_leader_for_the_next_best(model, propensities, how):
    bandit, breaks = settled(Thompson(0, propensities), model, **how)
    play(bandit, 700, BROKEN, **how)
    assert breaks.latest.arm == 0
    assert 1400 < breaks.latest.round < bandit.stale_before < 1800
    assert play(bandit, 300, BROKEN, **how)[1] > 0.75


def test_a_leader_that_breaks_in_its_slot_is_noticed():
    how, model = {"weights": (1.0, 0.5)}, replace(COINS, slots="learn")
    bandit, breaks = settled(Thompson(), model, 2, (0.8, 0.5, 0.4, 0.1), **how)
    play(bandit, 700, (0.05, 0.5, 0.4, 0.1), **how)
    assert breaks.latest.arm == 0
    assert play(bandit, 200, (0.05, 0.5, 0.4, 0.1), **how)[0] < 0.05


@pytest.mark.parametrize("policy", [Thompson, Fixed])
def test_a_fall_of_the_base_rate_drops_nothing(policy):
    bandit, breaks = settled(policy())
    assert play(bandit, 400, SLOW)[1:].sum() > 0.05
    play(bandit, 500, SLOW)
    assert (breaks.suspicion(), breaks.latest, bandit.stale_before) == (None, None, 0)
    if policy is Thompson:
        assert play(bandit, 200, SLOW)[0] > 0.85


def test_a_fall_that_leaves_the_leader_ahead_is_no_suspicion():
    bandit, breaks = settled(Fixed(), rates=(0.9, 0.1))
    play(bandit, 600, (0.5, 0.1))
    assert (breaks.suspicion(), breaks.latest) == (None, None)


def test_algorithm_1_decides_as_it_would_unwatched_and_the_fall_is_suspected():
    (watched, breaks), alone = settled(RoundRobinKLUCB()), Bandit(COINS, RoundRobinKLUCB(), 3)
    play(alone, 1500, USUAL)
    for bandit in (watched, alone):
        play(bandit, 50, BROKEN)
    assert breaks.suspicion().arm == 0
    assert play(watched, 1000, BROKEN).tolist() == play(alone, 1000, BROKEN).tolist()


def test_a_probe_ends_though_no_reward_comes():
    bandit, _ = settled(Thompson())
    play(bandit, 50, BROKEN)
    assert 20 < sum(bandit.decide().arms != [0] for _ in range(100)) < 80
    for _ in range(2000):
        bandit.decide()
    assert bandit.probed is None


def test_a_poor_import_is_not_a_fall():
    bandit, breaks = settled(Thompson())
    for _ in range(100):
        bandit.remember(0, 0, 0.0, -1)
    bandit.decide()
    assert breaks.suspicion() is None


def test_arms_that_are_expected_to_move_are_not_watched():
    bandit, breaks = settled(Restless())
    play(bandit, 200, BROKEN)
    assert (breaks.suspicion(), breaks.latest) == (None, None)


@pytest.mark.parametrize("rounds", [0, 100, 600])
def test_a_restart_before_during_or_after_a_probe_decides_the_same(rounds):
    bandit, _ = settled(Thompson(3))
    if rounds:
        play(bandit, rounds, BROKEN)
    assert (bandit.probed is not None, bool(bandit.stale)) == (rounds == 100, rounds == 600)
    twin = restarted(bandit, Thompson(3))
    stored, loaded = bandit.statistic(Breaks), twin.statistic(Breaks)
    twin.probed, twin.stale_before, twin.stale = None, 0, []
    loaded.__init__(twin)
    for part in stored.changed:
        loaded.load(part, json.loads(json.dumps(stored.dump(part), allow_nan=False)))
    assert play(twin, 400, BROKEN).tolist() == play(bandit, 400, BROKEN).tolist()
    assert loaded.latest == stored.latest is not None
