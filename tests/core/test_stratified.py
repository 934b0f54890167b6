"""Comparisons within periods, against statsmodels."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.contingency_tables import StratifiedTable

from service.core.analysis.cmh import Comparison, boundary
from service.core.analysis.two_way import Additive, proportional_effects
from tests.support.verdicts import COIN, Run


def simpson(**options):
    """The better arm is mostly played while the base rate is low."""
    run = Run(**options)
    run.split(3000, run.clicks(0.15, 0.1), (0.85, 0.15))
    return run.split(3000, run.clicks(0.6, 0.4), (0.15, 0.85))


def tables(strata):
    wins = strata.total
    return StratifiedTable(np.stack([wins, strata.count - wins], axis=1))


def test_the_score_is_cochran_mantel_and_haenszels():
    estimates = simpson().assess().estimates
    comparison = Comparison(estimates, 0)
    statistic = comparison.score[1] ** 2 / comparison.exchange_variance[1]
    assert statistic == pytest.approx(tables(estimates.strata).test_null_odds().statistic)


def test_adjusted_rates_have_mantel_and_haenszels_ratio_and_the_rates_of_an_even_split():
    estimates = simpson().assess().estimates
    strata, expected = estimates.strata, tables(estimates.strata).riskratio_pooled
    first, second = proportional_effects(strata.exposure, strata.total)
    assert first / second == pytest.approx(expected)
    assert estimates.adjusted[0] / estimates.adjusted[1] == pytest.approx(expected, rel=0.005)
    assert estimates.adjusted == pytest.approx([0.375, 0.25], abs=0.025)
    assert estimates.samples.means[0] < estimates.samples.means[1]


@pytest.mark.parametrize("shape", [(3, 9), (9, 3)])
def test_additive_effects_and_their_variances_are_those_of_least_squares(shape):
    random = np.random.default_rng(0)
    counts = random.integers(1, 50, shape).astype(float)
    means = random.normal(size=shape)
    rows, columns = np.indices(shape).reshape(2, -1)
    periods = np.eye(shape[1])[columns] - counts.sum(axis=0) / counts.sum()
    design = np.column_stack([np.eye(shape[0])[rows], periods[:, 1:]])
    expected = sm.WLS(means.ravel(), design, counts.ravel()).fit()
    fit = Additive(counts)
    assert fit.effects(means * counts) == pytest.approx(expected.params[: shape[0]])
    assert fit.variances() == pytest.approx(expected.normalized_cov_params.diagonal()[: shape[0]])


def test_learned_slot_weights_and_their_errors_match_a_poisson_regression():
    run = Run(replace(COIN, slots="learn"), arms=4, plays=3)
    rates, weights, rows = [0.12, 0.1, 0.08, 0.05], [1, 0.6, 0.3], []
    for _ in range(4000):
        decision = run.bandit.serve(run.random.permutation(4)[:3].tolist())
        for slot, arm in enumerate(decision.arms):
            rows.append((arm, slot, float(run.random.random() < rates[arm] * weights[slot])))
            run.bandit.reward(decision, arm, rows[-1][2])
    arms, slots, values = np.array(rows).T
    design = np.column_stack([np.eye(4)[arms.astype(int)], np.eye(3)[slots.astype(int), 1:]])
    expected = sm.GLM(values, design, sm.families.Poisson()).fit(scale="X2")
    learned = run.assess().estimates.strata.slots
    assert np.log(learned.weights[1:]) == pytest.approx(expected.params[4:], abs=0.05)
    assert np.sqrt(learned.covariance.diagonal()[1:]) == pytest.approx(expected.bse[4:], rel=0.1)


def test_a_random_walk_passes_the_boundary_no_more_often_than_promised():
    steps = np.arange(1, 3001)
    walks = np.random.default_rng(0).normal(size=(1000, len(steps))).cumsum(axis=1)
    passed = (walks**2 / steps > boundary(steps * 1.0, 0.05)).any(axis=1).mean()
    assert 0.02 < passed <= 0.05
