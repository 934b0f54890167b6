"""What klucb and thompson owe to any bandit, whatever happened to it before."""

from collections import Counter

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr

from service.core.bandit import Bandit
from service.core.errors import InvalidModel
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.core.observation import NO_STATE, Observation
from service.core.policies.klucb import KLUCB
from service.core.policies.thompson.policy import Thompson
from tests.support.evidence import having_seen, restarted

pytestmark = pytest.mark.filterwarnings("error")

COINS = Model(Bernoulli(), (0.0, 1.0))
STICKY = Model(MarkovFamily([[0.9, 0.1], [0.1, 0.9]], [-1e12, 1e12]), (-1e12, 1e12))
MODELS = {
    "bernoulli": COINS,
    "markov": STICKY,
    "gaussian": Model(Gaussian(2.0)),
    "poisson": Model(Poisson()),
    "exponential": Model(Exponential()),
}
LEARNED = {"learned": Model(None, (3.0, 5.0)), "learned-4": Model(None, (-1e12, 0.0, 0.0, 1e12))}
each_pairing = pytest.mark.parametrize(
    ("build", "model"),
    [pytest.param(KLUCB, model, id=f"klucb-{name}") for name, model in MODELS.items()]
    + [
        pytest.param(Thompson, model, id=f"thompson-{name}")
        for name, model in (MODELS | LEARNED).items()
    ],
)


def play(bandit, qualities, rounds, random, excluded=frozenset()):
    """A quality from 0 to 1 sets an arm's mean, in any model. Returns each round's arms."""
    model, played = bandit.model, []
    for _ in range(rounds):
        decision = bandit.decide(excluded)
        for arm, number in zip(decision.arms, decision.play_numbers, strict=True):
            if model.rewards:
                state = int(random.binomial(len(model.rewards) - 1, qualities[arm]))
                value = model.rewards[state]
            else:
                state, value = NO_STATE, 1.0 + random.poisson(10 * qualities[arm])
            bandit.observe(arm, Observation(decision.round, number, state, value))
        played.append(decision.arms)
    return played


def counts(played):
    return Counter(arm for arms in played for arm in arms)


@each_pairing
def test_the_best_arms_come_to_take_most_plays(build, model):
    bandit = Bandit(model, build(), arms=4, plays=2)
    late = counts(play(bandit, [0.05, 0.9, 0.1, 0.8], 800, np.random.default_rng(0))[400:])
    assert late[1] + late[3] > 0.8 * 800


@each_pairing
@pytest.mark.parametrize("half_life", [None, 30])
def test_a_fresh_policy_object_decides_as_the_old_one_would(build, model, half_life):
    random, qualities = np.random.default_rng(1), [0.5, 0.4, 0.6, 0.55, 0.7]
    bandit = Bandit(model, build(), arms=4, plays=2, half_life=half_life)
    changes = (
        lambda: bandit.add_arms(1),
        lambda: bandit.set_active([2], False),
        lambda: bandit.set_active([2], True),
    )
    for change in changes:
        play(bandit, qualities, 40, random)
        change()
        play(bandit, qualities, 10, random, {0})
        twin = restarted(bandit, build())
        expected = play(bandit, qualities, 40, np.random.default_rng(2))
        assert play(twin, qualities, 40, np.random.default_rng(2)) == expected


@pytest.mark.parametrize("build", [KLUCB, Thompson])
@pytest.mark.parametrize("arms", [5, 200])
def test_retired_and_excluded_arms_are_never_played(build, arms):
    bandit = having_seen(COINS, [[1] * 20] * 2 + [[0] * 20] * (arms - 2))
    bandit.set_policy(build())
    bandit.set_active([0], False)
    assert {0, 1}.isdisjoint(counts(bandit.decide({1}).arms for _ in range(30)))
    assert bandit.decide().arms == [1]


@each_pairing
def test_equally_poor_arms_share_the_plays(build, model):
    bandit = Bandit(model, build(), arms=4)
    assert min(counts(play(bandit, [0.0] * 4, 400, np.random.default_rng(0))).values()) > 50


@each_pairing
def test_an_arm_whose_evidence_has_faded_to_nothing_is_tried_again(build, model):
    random = np.random.default_rng(0)
    bandit = Bandit(model, build(), arms=3, half_life=5)
    play(bandit, [0.9, 0.3, 0.5], 50, random)
    bandit.round += 10**9
    play(bandit, [0.9, 0.3, 0.5], 20, random, {1})
    assert 1 in counts(play(bandit, [0.1, 0.9, 0.1], 50, random))


@pytest.mark.parametrize(
    ("build", "model"), [(KLUCB, COINS), (Thompson, COINS), (Thompson, LEARNED["learned"])]
)
def test_forgetting_drops_a_dead_leader_and_finds_a_recovered_arm(build, model):
    random, half_life = np.random.default_rng(3), 200
    bandit = Bandit(model, build(), arms=3, half_life=half_life)
    play(bandit, [0.9, 0.7, 0.2], 10 * half_life, random)
    assert counts(play(bandit, [0.0, 0.7, 0.2], half_life, random)[-50:])[0] < 25
    assert counts(play(bandit, [0.0, 0.7, 0.95], 10 * half_life, random)[-100:])[2] > 50


@pytest.mark.parametrize(("arms", "states"), [(10_000, 2), (244, 64)])
def test_thompson_learns_at_the_limits_of_size(arms, states):
    model = Model(None, tuple(map(float, range(states))))
    bandit = having_seen(model, [[0, 1, 0]] * (arms - 1) + [[states - 1] * 500])
    bandit.set_policy(Thompson())
    assert counts(bandit.decide().arms for _ in range(5))[arms - 1] >= 4


def bernoulli_bound(mean, radius):
    def excess(y):
        return rel_entr(mean, y) + rel_entr(1 - mean, 1 - y) - radius

    return 1.0 if excess(1 - 1e-15) < 0 else brentq(excess, mean, 1 - 1e-15, xtol=1e-14)


@pytest.mark.parametrize("arms", [8, 150])
@pytest.mark.parametrize("weight", [0, 3])
def test_klucb_plays_the_highest_bounds_in_order(arms, weight):
    random = np.random.default_rng(4)
    bandit = Bandit(COINS, KLUCB(weight), arms, plays=3)
    qualities = random.uniform(0.1, 0.6, arms)
    play(bandit, qualities, 3 * arms, random)
    for _ in range(2400 // arms):
        budget = np.log(bandit.round) + weight * np.log(np.log(bandit.round))
        tallies = [arm.evidence.lifetime for arm in bandit.arms]
        bounds = np.array([bernoulli_bound(each.mean, budget / each.count) for each in tallies])
        (chosen,) = play(bandit, qualities, 1, random)
        assert bounds[chosen] == pytest.approx(np.sort(bounds)[::-1][:3], abs=1e-7)


def test_klucb_takes_turns_among_arms_whose_bounds_are_all_at_the_top():
    played = play(Bandit(COINS, KLUCB(), arms=4), [1.0] * 4, 100, np.random.default_rng(0))
    assert counts(played) == dict.fromkeys(range(4), 25)


def test_klucb_needs_a_family():
    bandit = having_seen(LEARNED["learned"], [[0, 1], [1, 1]])
    bandit.set_policy(KLUCB())
    with pytest.raises(InvalidModel, match="transitions"):
        bandit.decide()
