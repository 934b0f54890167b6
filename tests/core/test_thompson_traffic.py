"""`thompson` on the traffic of a real site: moving rates, revenue, slots and late rewards."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

from service.core.bandit import Bandit
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.model import Model
from service.core.policies.thompson.adjustment import Refits
from service.core.policies.thompson.policy import Thompson
from tests.support.evidence import having_seen, restarted

pytestmark = pytest.mark.slow

COINS = Model(Bernoulli(), (0.0, 1.0))
AMOUNTS = Model(None, amounts=True)
LEARNED_SPREAD = Model(None)


def thompson_weights(bandit):
    found = Thompson().weights(bandit)
    return found.weights, [arm for arm in found.order if bandit.arms[arm].usage.active]


def play(bandit, rounds, value):
    """`value(arm, slot)` is a reward. Returns each arm's share of the first slot."""
    firsts = np.zeros(len(bandit.arms))
    for _ in range(rounds):
        decision = bandit.decide()
        firsts[decision.arms[0]] += 1
        for slot, arm in enumerate(decision.arms):
            bandit.reward(decision, arm, value(arm, slot))
    return firsts / rounds


def force(bandit, arms, value):
    for arm in arms:
        bandit.reward(bandit.serve([arm]), arm, value(arm))


def unanswered(bandit, rounds):
    chosen = [bandit.decide().arms[0] for _ in range(rounds)]
    return np.bincount(chosen, minlength=len(bandit.arms)) / rounds


def having_values(model, values):
    bandit = Bandit(model, Thompson(), len(values))
    for step in range(max(map(len, values))):
        live = [arm for arm, each in enumerate(values) if step < len(each)]
        force(bandit, live, lambda arm, step=step: values[arm][step])
    return bandit


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (COINS, lambda rng, mean: float(rng.random() < mean)),
        (Model(Poisson()), lambda rng, mean: float(rng.poisson(mean))),
        (Model(Exponential()), lambda rng, mean: rng.exponential(mean)),
        (Model(Gaussian(0.3)), lambda rng, mean: rng.normal(mean - 5, 0.3)),
        (LEARNED_SPREAD, lambda rng, mean: rng.normal(mean - 5, 0.3)),
        (AMOUNTS, lambda rng, mean: (rng.random() < mean) * rng.lognormal(3, 0.5)),
    ],
)
@pytest.mark.parametrize("minimize", [False, True])
def test_an_arm_played_mostly_during_a_sale_is_not_taken_for_the_higher(model, draw, minimize):
    rng = np.random.default_rng(1)
    bandit = Bandit(model.minimizing() if minimize else model, Thompson(), 2)
    force(bandit, [0, 0, 0, 1] * 300, lambda arm: draw(rng, (0.2, 0.12)[arm]))
    force(bandit, [1, 1, 1, 0] * 300, lambda arm: draw(rng, (0.8, 0.55)[arm]))
    plain = [arm.evidence.lifetime.mean * bandit.model.sign for arm in bandit.arms]
    assert plain[1] > plain[0]
    assert unanswered(bandit, 50)[int(minimize)] > 0.9


def test_a_worse_arm_added_as_the_base_rate_doubles_does_not_keep_the_traffic():
    shares = []
    for seed in range(3):
        toss, bandit = random.Random(seed).random, Bandit(COINS, Thompson(seed), 1)
        play(bandit, 500, lambda arm, slot, toss=toss: toss() < 0.3)
        bandit.add_arms(1)
        play(bandit, 1000, lambda arm, slot, toss=toss: toss() < (0.6, 0.48)[arm])
        shares.append(unanswered(bandit, 50)[0])
    assert np.mean(shares) > 0.7


@pytest.mark.parametrize("propensities", [False, True])
@pytest.mark.parametrize("model", [COINS, Model(None, (0.0, 1.0))])
def test_a_new_arm_whose_rewards_are_pending_gets_some_decisions_but_not_most(model, propensities):
    toss, bandit = random.Random(0).random, Bandit(model, Thompson(0, propensities), 3)
    force(bandit, [0, 1, 2] * 600, lambda arm: toss() < 0.01)
    bandit.add_arms(1)
    force(bandit, [3] * 3, lambda arm: 0)
    assert 0.02 < unanswered(bandit, 5000)[3] < 0.5


def test_a_clear_leader_keeps_its_traffic_while_its_rewards_are_pending():
    bandit = having_values(COINS, [[1] * wins + [0] * (10 - wins) for wins in (8, 6, 1)])
    for arm, wins in enumerate((8, 6, 1)):
        for toss in range(300):
            bandit.remember(arm, int(toss % 10 < wins), float(toss % 10 < wins), -1)
    assert unanswered(bandit, 1500)[0] > 0.95


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("model", [COINS, COINS.minimizing(), AMOUNTS, LEARNED_SPREAD])
def test_rewards_that_never_vary_give_even_shares(model, value):
    shares = play(Bandit(model, Thompson(), 3), 600, lambda arm, slot: value)
    assert shares == pytest.approx([1 / 3] * 3, abs=0.1)


@pytest.mark.parametrize("model", [Model(Gaussian(1.0)), Model(Poisson()), Model(Exponential())])
def test_values_that_vary_more_than_the_family_allows_are_not_trusted(model):
    bandit = having_values(model, [[1, 1, 1, 1, 1, 1, 1, 1, 1, top] * 5 for top in (1000, 700)])
    assert thompson_weights(bandit)[0][1] > 0.05


def test_rare_large_orders_beat_frequent_small_ones_of_another_shape():
    rng = np.random.default_rng(0)
    bandit = Bandit(AMOUNTS, Thompson(), 2)

    def order(arm, slot):
        return (rng.random() < 0.5) * (10.0 if arm == 0 else 200.0 if rng.random() < 0.1 else 1.0)

    play(bandit, 1500, order)
    assert play(bandit, 200, order)[1] > 0.9


@pytest.mark.parametrize("model", [AMOUNTS, LEARNED_SPREAD])
def test_the_units_of_values_do_not_matter(model):
    values = np.random.default_rng(0).lognormal(size=(3, 30)) * (np.arange(30) % 3 == 0)
    small, large = (
        thompson_weights(having_values(model, values * unit))[0] for unit in (1e-6, 1e9)
    )
    assert min(small) > 0.01
    assert small == pytest.approx(large, abs=0.002)


@pytest.mark.parametrize("slots", ["learn", (1.0, 0.2, 0.6)])
def test_the_best_arm_gets_the_heaviest_slot(slots):
    rates, weights, toss = (0.3, 0.9, 0.1, 0.6), (1.0, 0.2, 0.6), random.Random(0).random
    bandit = Bandit(replace(COINS, slots=slots), Thompson(), 4, plays=3)
    play(bandit, 1500, lambda arm, slot: toss() < rates[arm] * weights[slot])
    assert bandit.statistic(Refits).current().slot_weights == pytest.approx(weights, abs=0.12)
    assert sum(bandit.decide().arms == [1, 0, 3] for _ in range(50)) > 40


def test_a_wrong_order_that_never_changed_is_doubted():
    toss = random.Random(0).random
    bandit = Bandit(replace(COINS, slots="learn"), Thompson(), 2, plays=2)

    def click(arm, slot):
        return toss() < (0.4, 0.6)[arm] * (1, 0.3)[slot]

    for _ in range(1000):
        decision = bandit.serve([0, 1])
        for slot in (0, 1):
            bandit.reward(decision, slot, click(slot, slot))
    play(bandit, 700, click)
    assert play(bandit, 100, click)[1] > 0.8


@pytest.mark.parametrize("propensities", [False, True])
@pytest.mark.parametrize("half_life", [None, 40])
@pytest.mark.parametrize(
    "model", [replace(COINS, slots="learn"), AMOUNTS.minimizing(), LEARNED_SPREAD]
)
def test_a_restart_from_the_stored_parts_chooses_the_same(model, half_life, propensities):
    toss = random.Random(0).random
    bandit = Bandit(model, Thompson(5, propensities), 3, plays=2, half_life=half_life)
    play(bandit, 70, lambda arm, slot: float(toss() < 0.3))
    bandit.add_arms(1)
    play(bandit, 70, lambda arm, slot: float(toss() < 0.6))
    bandit.set_active([0], False)

    twin = restarted(bandit, Thompson(5, propensities))
    for kind in bandit.policy.statistics:
        stored, loaded = bandit.statistic(kind), twin.statistic(kind)
        loaded.__init__(twin)
        for part in stored.changed:
            loaded.load(part, json.loads(json.dumps(stored.dump(part), allow_nan=False)))
    twin.set_policy(twin.policy)
    for _ in range(60):
        ours, theirs, value = bandit.decide(), twin.decide(), float(toss() < 0.5)
        assert ours == theirs
        bandit.reward(ours, ours.arms[0], value)
        twin.reward(theirs, ours.arms[0], value)


def test_weights_are_the_chances_of_the_policys_own_choices():
    paths = [[1] * wins + [0] * (20 - wins) for wins in (10, 9, 8, 6)]
    bandit = having_seen(Model(None, (0.0, 1.0)), [path * 3 for path in paths])
    bandit.plays = 2
    chosen = [Thompson(seed).choose(bandit, 0, set())[0] for seed in range(300)]
    assert thompson_weights(bandit)[0] == pytest.approx(
        np.bincount(np.ravel(chosen)) / 300, abs=0.1
    )


def test_weights_give_a_new_arm_an_even_share_and_a_retired_arm_none():
    assert thompson_weights(Bandit(AMOUNTS, Thompson(), 4, plays=2)) == ([0.5] * 4, [0, 1, 2, 3])
    bandit = having_values(COINS, [[0] * 50, [1] * 50, [1, 0] * 25, [1] * 50])
    bandit.add_arms(1)
    bandit.set_active([3], False)
    weights, order = thompson_weights(bandit)
    assert weights == pytest.approx([0, 0.75, 0, 0, 0.25], abs=0.002)
    assert order == [1, 2, 0, 4]
