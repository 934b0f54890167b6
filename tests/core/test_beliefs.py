import math

import numpy as np
import pytest
from scipy import stats

from service.core.assessment import Assessment
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from tests.support import chains
from tests.support.evidence import having_seen

STICKY = chains.two_states(0.1, 0.1)
KNOWN, LEARNED = Model(MarkovFamily(STICKY, [0, 1]), (0.0, 1.0)), Model(None, (0.0, 1.0))
COIN = Model(Bernoulli(), (0.0, 1.0))
MODELS = [KNOWN, LEARNED, COIN, Model(Gaussian(1)), Model(Poisson()), Model(Exponential())]


def expected_loss(bandit, leaders):
    return Assessment(bandit).beliefs.expected_loss(leaders)


def test_two_gaussian_arms_match_the_closed_form():
    bandit = having_seen(Model(Gaussian(2)), [[0.5] * 100, [0.2] * 50])
    spread = math.sqrt(4 / 100 + 4 / 50)
    loss = spread * stats.norm.pdf(0.3 / spread) - 0.3 * stats.norm.sf(0.3 / spread)
    assert expected_loss(bandit, [0]) == pytest.approx(loss, rel=0.03)
    assert expected_loss(bandit, [1]) == pytest.approx(loss + 0.3, rel=0.03)


def test_several_plays_match_draws_from_the_beta_posterior():
    heads = np.array([60, 55, 52, 50, 40])
    draws = np.random.default_rng(0).beta(heads + 0.5, 100.5 - heads, (200_000, 5))
    loss = (np.sort(draws)[:, -2:] - draws[:, :2]).sum(axis=1).mean()
    bandit = having_seen(COIN, [[1] * count + [0] * (100 - count) for count in heads])
    assert expected_loss(bandit, [0, 1]) == pytest.approx(loss, rel=0.06)


def test_it_predicts_what_stopping_on_sticky_arms_really_loses():
    """Summed over random experiments, which are large so that luck evens out."""
    random, experiments, arms, plays = np.random.default_rng(0), 20, 300, 100
    means = random.random((experiments, arms))
    members = KNOWN.family.nearest_members(means.ravel())
    paths = chains.walks(members, 80, random).reshape(experiments, arms, -1)
    known = learned = lost = 0
    for truth, seen in zip(means, paths, strict=True):
        leaders = seen.mean(axis=1).argsort()[-plays:].tolist()
        lost += np.sort(truth)[-plays:].sum() - truth[leaders].sum()
        bandit = having_seen(KNOWN, seen.tolist())
        known += expected_loss(bandit, leaders)
        bandit.model = LEARNED
        learned += expected_loss(bandit, leaders)
    assert [known, learned] == pytest.approx([lost, lost], rel=0.2)


@pytest.mark.parametrize("model", MODELS)
def test_it_is_finite_and_repeatable_with_little_or_forgotten_evidence(model):
    assert expected_loss(having_seen(model, [[], []]), [0]) is None
    bandit = having_seen(model, [[1], [1, 1], []], half_life=5)
    for bandit.round in (2, 10**9):
        assert 0 < expected_loss(bandit, [0]) == expected_loss(bandit, [0]) < 100


def test_nothing_is_lost_against_retired_or_hopeless_arms():
    bandit = having_seen(COIN, [[1, 0] * 100, [0] * 200, [1] * 200])
    assert expected_loss(bandit, [0]) == pytest.approx(0.5, abs=0.02)
    bandit.set_active([2], False)
    assert expected_loss(bandit, [0]) == expected_loss(bandit, [1, 0]) == 0
