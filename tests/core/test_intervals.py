import numpy as np
import pytest
from scipy.special import betaln, xlogy

from benchmarks.interval_coverage import cases, measure
from service.core.analysis.intervals import threshold
from service.core.assessment import Assessment
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from tests.support import chains
from tests.support.evidence import having_seen

CASES = {case.name: case for case in cases()}
STICKY = chains.two_states(0.05, 0.05)
KNOWN, LEARNED = Model(MarkovFamily(STICKY, [0, 1]), (0.0, 1.0)), Model(None, (0.0, 1.0))
COIN = Model(Bernoulli(), (0.0, 1.0))


def intervals(bandit):
    return Assessment(bandit).estimates.plain_intervals()


def correlation_times(bandit):
    return Assessment(bandit).estimates.streak_factors


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
@pytest.mark.slow
def test_the_true_mean_is_covered_at_every_look(case):
    assert measure(case, runs=100, observations=1000, growth=1.3).coverage >= 0.95
    if case.chain is not None:
        assert measure(case.learned(), runs=100, observations=1000, growth=1.3).coverage >= 0.95


def test_ten_thousand_sticky_observations_cost_under_two_and_a_half_single_looks():
    path = chains.walk(STICKY, 10_000, np.random.default_rng(0))
    single_look = 2 * 1.96 * np.sqrt(0.25 * 19 / 10_000)
    for model in (KNOWN, LEARNED):
        ((low, high),) = intervals(having_seen(model, [path]))
        assert 1.5 < (high - low) / single_look < 2.5


def test_the_threshold_is_above_those_that_villes_inequality_proves():
    for n in (1, 2, 3, 10, 1000, 100_000):
        heads = np.arange(n + 1)
        best = xlogy(heads, heads / n) + xlogy(n - heads, 1 - heads / n)
        mixture = betaln(heads + 0.5, n - heads + 0.5) - betaln(0.5, 0.5)
        normal = (1 + 1 / n) * np.log(20 * np.sqrt(n + 1))
        assert threshold(np.array([n]))[0] >= max(np.log(20) + (best - mixture).max(), normal)


@pytest.mark.parametrize("model", [KNOWN, LEARNED, COIN, Model(Gaussian(1)), Model(Poisson())])
def test_only_an_unobserved_arm_has_no_interval(model):
    unobserved, once, constant = intervals(having_seen(model, [[], [1], [0] * 50]))
    assert unobserved is None
    assert once[0] < 1 <= once[1]
    assert constant[0] <= 0 < constant[1]


def test_an_arm_that_never_switches_narrows_only_slowly_when_dynamics_are_learned():
    early, late = intervals(having_seen(LEARNED, [[1] * 1000, [1] * 100_000]))
    assert early[0] < 0.25 < 0.5 < late[0]


def test_forgetting_widens_intervals_back_to_the_whole_range():
    path = chains.walk(STICKY, 2000, np.random.default_rng(0))
    for model in (KNOWN, LEARNED, COIN):
        ((low, high),) = intervals(having_seen(model, [path]))
        fading = having_seen(model, [path], half_life=200)
        ((faded_low, faded_high),) = intervals(fading)
        assert high - low < faded_high - faded_low < 1
        fading.round = 10**9
        assert intervals(fading) == [pytest.approx((0, 1))]
        assert np.isfinite(correlation_times(fading)).all()


@pytest.mark.parametrize("family", [Gaussian(1), Poisson(), Exponential()])
def test_a_forgotten_unbounded_arm_has_no_interval(family):
    bandit = having_seen(Model(family), [[1.0, 2.0]], half_life=1)
    bandit.round = 10**9
    assert intervals(bandit) == [None]


def test_correlation_times_are_those_of_the_chains():
    random = np.random.default_rng(0)
    paths = [
        chains.walk(chains.two_states(rate, rate), 10_000, random) for rate in (0.05, 0.5, 0.9)
    ]
    assert correlation_times(having_seen(LEARNED, paths)) == pytest.approx([19, 1, 1], rel=0.1)
    assert correlation_times(having_seen(KNOWN, [paths[0], []])) == pytest.approx(19, rel=0.02)
    assert correlation_times(having_seen(COIN, paths)).tolist() == [1, 1, 1]
