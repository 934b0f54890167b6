"""Algorithm 1 beside a plain transcription of it, which shares no code with the service."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

from service.core.bandit import Bandit
from service.core.families.iid import Bernoulli
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.core.observation import Observation
from service.core.policies.round_robin import RoundRobinKLUCB


class PlainFamily:
    """D from the Perron roots of a positive generator, and U by root-finding."""

    def __init__(self, transitions, rewards):
        self.transitions, self.rewards = np.array(transitions), np.array(rewards, float)

    def log_root_and_mean(self, theta):
        tilted = self.transitions * np.exp(theta * self.rewards)
        roots, right = np.linalg.eig(tilted)
        left_roots, left = np.linalg.eig(tilted.T)
        law = abs(right[:, roots.real.argmax()] * left[:, left_roots.real.argmax()])
        return math.log(roots.real.max()), law @ self.rewards / law.sum()

    def conjugate(self, x):
        if x in (self.rewards.min(), self.rewards.max()):
            (state,) = np.flatnonzero(self.rewards == x)
            return -math.log(self.transitions[state, state]), -12
        theta = brentq(lambda theta: self.log_root_and_mean(theta)[1] - x, -20, 20, xtol=1e-10)
        return theta * x - self.log_root_and_mean(theta)[0], theta

    def upper_bound(self, mean, plays, budget):
        if mean == self.rewards.max():
            return mean
        conjugate, theta_at_mean = self.conjugate(mean)

        def spare(theta):
            return budget - plays * (conjugate - theta * mean + self.log_root_and_mean(theta)[0])

        theta = 20 if spare(20) > 0 else brentq(spare, theta_at_mean, 20, xtol=1e-10)
        return min(self.log_root_and_mean(theta)[1], np.nextafter(self.rewards.max(), 0))


def algorithm_1(t, plays, totals, m, delta, c, upper_bound):
    """The arms of round t + 1, and the challenger if it displaced a leader."""
    k = len(plays)
    if t < k:
        return sorted(range(k), key=lambda a: (plays[a], a))[:m], None
    means = [total / n for total, n in zip(totals, plays, strict=True)]
    eligible = [a for a in range(k) if plays[a] >= math.ceil(delta * t)]
    assert len(eligible) >= m, "Proposition 1"
    leaders = sorted(eligible, key=lambda a: (-means[a], plays[a], a))[:m]
    b = t % k
    budget = math.log(t) + c * math.log(max(1, math.log(t)))
    if b not in leaders and upper_bound(means[b], plays[b], budget) > means[leaders[-1]]:
        return [*leaders[:-1], b], b
    return leaders, None


def compare(family, plain, seed, k, m, delta, c, rounds):
    generator = np.random.default_rng(seed)
    size = len(plain.rewards)
    chains = generator.dirichlet([0.7] * size, (k, size)).cumsum(axis=2)
    bandit = Bandit(Model(family, tuple(plain.rewards)), RoundRobinKLUCB(delta, c), k, m)
    plays, totals, states = [0] * k, [0] * k, [0] * k
    for t in range(rounds):
        decision = bandit.decide()
        expected = algorithm_1(t, plays, totals, m, delta, c, plain.upper_bound)
        assert (decision.arms, decision.explored) == expected
        for arm in decision.arms:
            state = states[arm] = int(chains[arm, states[arm]].searchsorted(generator.random()))
            plays[arm] += 1
            totals[arm] += plain.rewards[state]
            bandit.observe(arm, Observation(t + 1, plays[arm], state, plain.rewards[state]))


@settings(max_examples=25)
@given(
    st.integers(0, 10**6), st.integers(2, 4), st.integers(2, 6), st.floats(0.01, 0.99), st.data()
)
def test_decisions_are_algorithm_1s_on_random_generators(seed, size, k, share, data):
    transitions = np.random.default_rng(seed).dirichlet([2] * size, size) * 0.8 + 0.2 / size
    rewards = list(range(size))
    m, c = data.draw(st.integers(1, k)), data.draw(st.sampled_from([0, 3]))
    family, plain = MarkovFamily(transitions, rewards), PlainFamily(transitions, rewards)
    compare(family, plain, seed, k, m, share / k, c, rounds=100)


@pytest.mark.parametrize(("k", "m", "delta"), [(5, 2, 0.02), (10, 3, 0.099), (40, 1, 0.0025)])
def test_decisions_are_algorithm_1s_over_long_bernoulli_runs(k, m, delta):
    class PlainBernoulli:
        rewards = (0.0, 1.0)

        @staticmethod
        def upper_bound(x, plays, budget):
            low, high = x, 1.0
            while high - low > 1e-12:
                y = (low + high) / 2
                terms = (p * math.log(p / q) for p, q in ((x, y), (1 - x, 1 - y)) if p)
                low, high = (y, high) if plays * sum(terms) <= budget else (low, y)
            return low

    compare(Bernoulli(), PlainBernoulli, k, k, m, delta, 3, rounds=4000)
