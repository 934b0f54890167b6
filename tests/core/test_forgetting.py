import math
import random

import pytest

from service.core.assessment import ranking
from service.core.bandit import Bandit
from service.core.families.iid import Bernoulli, Gaussian
from service.core.model import Model
from service.core.observation import NO_STATE, Observation, ObservationOrder
from service.core.policies.klucb import KLUCB
from service.core.policies.restless.policy import Restless
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson
from tests.support.evidence import restarted

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

COINS, LEARNED = Model(Bernoulli(), (0.0, 1.0)), Model(None, (0.0, 1.0))
HALF_LIFE = 200
CONTENDERS = {
    "round_robin_klucb": (RoundRobinKLUCB, COINS),
    "klucb": (KLUCB, COINS),
    "thompson": (Thompson, COINS),
    "thompson, learned": (Thompson, LEARNED),
    "restless": (Restless, LEARNED),
}


def new_bandit(name, half_life=HALF_LIFE):
    policy, model = CONTENDERS[name]
    return Bandit(model, policy(), 3, half_life=half_life)


def play(bandit, means, rounds, rng):
    arms = []
    for _ in range(rounds):
        decision = bandit.decide()
        state = int(rng.random() < means[decision.arms[0]])
        seen = Observation(decision.round, decision.play_numbers[0], state, float(state))
        bandit.observe(decision.arms[0], seen)
        arms += decision.arms
    return arms


@pytest.fixture(scope="module", params=CONTENDERS)
def pasts(request):
    """One bandit after 5 and after 50 steady half-lives."""
    bandit, rng = new_bandit(request.param), random.Random(0)
    play(bandit, (0.9, 0.7, 0.3), 5 * HALF_LIFE, rng)
    young = restarted(bandit, type(bandit.policy)())
    play(bandit, (0.9, 0.7, 0.3), 45 * HALF_LIFE, rng)
    return young, bandit


def test_a_leader_that_dies_loses_most_plays_within_a_half_life(pasts):
    for past in pasts:
        bandit, rng = restarted(past, type(past.policy)()), random.Random(1)
        assert ranking(bandit)[0] == 0
        arms = play(bandit, (0.0, 0.7, 0.3), HALF_LIFE, rng)
        assert arms[-40:].count(0) < 20


def test_a_poor_arm_that_becomes_the_best_leads_within_ten_half_lives(pasts):
    for past in pasts:
        bandit = restarted(past, type(past.policy)())
        arms = play(bandit, (0.9, 0.7, 0.99), 10 * HALF_LIFE, random.Random(1))
        assert ranking(bandit)[0] == 2
        assert arms[-HALF_LIFE:].count(2) > HALF_LIFE / 2


def test_without_forgetting_a_long_past_keeps_a_dead_leader():
    bandit, rng = new_bandit("round_robin_klucb", half_life=None), random.Random(0)
    play(bandit, (0.9, 0.7, 0.3), 50 * HALF_LIFE, rng)
    assert play(bandit, (0.0, 0.7, 0.3), HALF_LIFE, rng)[-40:].count(0) > 20


@pytest.mark.parametrize("name", CONTENDERS)
@pytest.mark.parametrize("half_life", [1, HALF_LIFE, 1e15])
def test_weights_survive_a_billion_rounds(name, half_life):
    bandit, rng = new_bandit(name, half_life), random.Random(0)
    play(bandit, (1, 0, 0), 50, rng)
    bandit.round += 10**9
    bandit.reindex()
    arms = play(bandit, (0, 0, 1), 300, rng)
    rounds = [*range(1, 51), *range(bandit.round - 299, bandit.round + 1)]
    expected = math.fsum(0.5 ** ((bandit.round - round_) / half_life) for round_ in rounds)
    assert sum(map(bandit.effective_observations, bandit.arms)) == pytest.approx(expected)
    assert arms.count(2) > 100
    for statistic in bandit.statistics.values():
        assert all(math.isfinite(x) for numbers in statistic.figures().values() for x in numbers)


@pytest.mark.parametrize("model", [LEARNED, Model(None, (0.0, 2.0, 7.0)), Model(Gaussian(1.0))])
@pytest.mark.parametrize("start", [0, 10**9])
def test_weights_follow_the_decision_and_not_the_arrival(model, start):
    rng, states = random.Random(2), len(model.rewards)
    observations = []
    for play_number, round_ in enumerate(sorted(rng.sample(range(1, 900), 300)), start=1):
        state = rng.randrange(states) if states else NO_STATE
        value = model.rewards[state] if states else rng.gauss(1, 1)
        observations.append(Observation(start + round_, play_number, state, value))
    weights = [0.5 ** ((start + 900 - seen.round) / 50) for seen in observations]
    mean = sum(w * seen.value for w, seen in zip(weights, observations, strict=True)) / sum(weights)
    transitions = [0.0] * states**2
    for earlier, later, weight in zip(observations, observations[1:], weights[1:], strict=False):
        if states:
            transitions[earlier.state * states + later.state] += weight

    for arrivals in (observations, observations[::-1], rng.sample(observations, 300)):
        bandit, order = Bandit(model, Restless(), 2, half_life=50), ObservationOrder()
        bandit.round = start + 900
        for seen in arrivals:
            bandit.observe(0, seen, order.insert(seen))
        tally = bandit.arms[0].evidence.weighted
        assert bandit.effective_observations(bandit.arms[0]) == pytest.approx(sum(weights))
        assert tally.mean == pytest.approx(mean)
        faded = [count * bandit.weight(tally.as_of) for count in tally.transitions]
        assert faded == pytest.approx(transitions)
