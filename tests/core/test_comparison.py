"""The one comparison, against statsmodels and against its formulas worked out another way."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import rel_entr
from statsmodels.stats.contingency_tables import StratifiedTable

from service.core.analysis.comparison import Bounded, Difference, boundary, compare, compare_each
from service.core.statistics.cells import Cells


def counted(*rows):
    """Each row is a period's start, an arm, its successes and its plays."""
    starts, arms, wins, plays = np.array(rows).T
    values = np.concatenate([np.arange(n) < k for k, n in zip(wins, plays, strict=True)])
    return Cells.of(np.repeat(arms, plays), values, start=np.repeat(starts, plays))


def sampled(*samples, **columns):
    arms = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
    return Cells.of(arms, np.concatenate(samples), **columns)


def z_squared(information, level=0.95):
    return float(boundary(np.array(1.0 + information), level))


def student(z2, freedom):
    return freedom * math.expm1(z2 / freedom)


def half_width(found):
    return (found.interval[1] - found.interval[0]) / 2


SIMPSON = (1, 0, 380, 2550), (1, 1, 45, 450), (2, 0, 270, 450), (2, 1, 1400, 2550)


def test_the_difference_and_the_ratio_are_mantel_and_haenszels():
    found = compare(counted(*SIMPSON), 0, 1, scale="rate")
    tables = [[[380, 2170], [45, 405]], [[270, 180], [1400, 1150]]]
    assert 1 + found.relative == pytest.approx(StratifiedTable(tables).riskratio_pooled)
    assert found.estimate == pytest.approx((380 / 2550 - 0.1 + 0.6 - 1400 / 2550) / 2)


@pytest.mark.parametrize(("information", "variance", "share"), [(250, 0.05, 0.75), (3, 2, 0.25)])
def test_at_the_boundary_the_mixed_likelihood_ratio_is_one_over_the_error_rate(
    information, variance, share
):
    score = math.sqrt(boundary(np.array(float(information)), 0.99) * information)
    prior = stats.norm(0, variance**0.5)
    mixed = quad(
        lambda t: math.exp(t * score - t * t * information / 2) * prior.pdf(t),
        -9,
        9,
        points=[score / information],
    )
    assert mixed[0] == pytest.approx(1 / (0.01 * share))


def test_a_random_walk_passes_the_boundary_no_more_often_than_promised():
    steps = np.arange(1.0, 3001)
    walks = np.random.default_rng(0).normal(size=(1000, len(steps))).cumsum(axis=1)
    assert 0.02 < (walks**2 / steps > boundary(steps, 0.95)).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("wins", [(60, 20), (30, 0)])
def test_rates_get_newcombes_interval_from_their_likelihood_bounds(wins):
    plays = 1000, 400
    pooled = sum(wins) / 1400
    z2 = z_squared(pooled * (1 - pooled) * 1000 * 400 / 1400)

    def margin(side, end):
        rate = wins[side] / plays[side]

        def excess(y):
            return 2 * plays[side] * (rel_entr(rate, y) + rel_entr(1 - rate, 1 - y)) - z2

        return brentq(excess, rate, end) - rate if rate or end > 0.5 else 0.0

    found = compare(counted((1, 0, wins[0], 1000), (1, 1, wins[1], 400)), 0, 1, scale="rate")
    below, above = (
        math.hypot(margin(0, 1e-9), margin(1, 0.9)),
        math.hypot(margin(0, 0.9), margin(1, 1e-9)),
    )
    assert np.subtract(found.interval, found.estimate) == pytest.approx([-below, above], rel=1e-4)
    assert found.variance == pytest.approx(((below + above) / 2) ** 2 / z2, rel=1e-3)
    assert (found.relative is None, found.relative_interval[1] == math.inf) == (not wins[1],) * 2
    assert found.relative_interval[0] > -1


@pytest.mark.parametrize("decisions", [20_000, 2_000_000])
def test_the_interval_is_within_a_tenth_of_one_tuned_to_twenty_thousand_decisions(decisions):
    # Waudby-Smith and others' sequence, as GrowthBook draws it.
    tuned = decisions / 20_000 * (-2 * math.log(0.05) + math.log(1 - 2 * math.log(0.05)))
    theirs = math.sqrt(0.19 / decisions * (1 + 1 / tuned) * math.log((1 + tuned) / 0.05**2))
    random = np.random.default_rng(0)
    periods = np.log2(np.maximum(np.arange(decisions), 1024)) * 32
    cells = Cells.of(
        random.integers(2, size=decisions), random.random(decisions) < 0.05, start=periods
    )
    assert 0.95 < half_width(compare(cells, 0, 1, scale="rate")) / theirs < 1.1


@pytest.mark.parametrize("spreads", [(3, 1), (1, 3)])
def test_real_values_get_the_larger_of_welchs_variance_and_the_pooled_one(spreads):
    random = np.random.default_rng(0)
    many, few = random.normal(5, spreads[0], 30), random.normal(4, spreads[1], 10)
    scatters = np.array([30 * many.var(), 10 * few.var()]) * 40 / 39
    variance = max(scatters @ [1 / 30**2, 1 / 10**2], scatters.sum() / 40 * (1 / 30 + 1 / 10))
    found = compare(sampled(many, few), 0, 1, scale="real")
    assert found.estimate == pytest.approx(many.mean() - few.mean())
    assert half_width(found) ** 2 == pytest.approx(variance * student(z_squared(7.5), 38))


def test_amounts_get_poissons_bounds_with_their_own_spread_and_kishs_freedom():
    random = np.random.default_rng(1)
    a, b = (random.lognormal(2, 1, n) * (random.random(n) < 0.2) for n in (900, 300))
    both = np.concatenate([a, b])
    pooled = (900 * a.var() + 300 * b.var()) / 1200 / both.mean()
    own, pooled = np.array([[x.var() / x.mean() / len(x), pooled / len(x)] for x in (a, b)]).T
    spreads = np.maximum(own, pooled)
    spreads *= max(own.sum(), pooled.sum()) / spreads.sum() * 1200 / 1199
    needed = student(z_squared(both.mean() / sum(spreads)), both.sum() ** 2 / (both**2).sum())

    def margin(side, end):
        mean = (a, b)[side].mean()
        return (
            brentq(lambda y: 2 * (rel_entr(mean, y) + y - mean) - needed * spreads[side], mean, end)
            - mean
        )

    found = compare(sampled(a, b), 0, 1)
    expected = (
        -math.hypot(margin(0, 1e-9), margin(1, 99)),
        math.hypot(margin(0, 99), margin(1, 1e-9)),
    )
    assert np.subtract(found.interval, found.estimate) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("mean", [12.0, 0.5, -0.5, -6.0])
def test_the_ends_of_the_ratio_solve_fiellers_equation(mean):
    a, b = Bounded(mean, 1.0, 2.0), Bounded(10.0, 3.0, 4.0)
    low, high = (1 + end for end in Difference.between(a, b, 1.0).relative_interval)
    assert mean - 10 * low == pytest.approx(math.hypot(1, low * (4 if low > 0 else 3)))
    assert 10 * high - mean == pytest.approx(math.hypot(2, high * (3 if high > 0 else 4)))
    assert Difference.between(a, Bounded(-1.0, 0.1, 0.1), 1.0).relative_interval == (
        -math.inf,
        math.inf,
    )


def test_a_ratio_of_sums_has_the_delta_methods_variance():
    random = np.random.default_rng(2)
    xs = random.poisson(2, (2, 500)).astype(float)
    ys = xs * random.normal([[3], [2]], 1, (2, 500))
    ratios, variances = ys.sum(axis=1) / xs.sum(axis=1), []
    for x, y in zip(xs, ys, strict=True):
        gradient = np.array([-y.mean() / x.mean() ** 2, 1 / x.mean()])
        variances.append(gradient @ np.cov(x, y, ddof=0) @ gradient / 500 * 1000 / 999)
    found = compare(sampled(*ys, x=xs.ravel()), 0, 1, scale="real", per_x=True)
    assert found.means == pytest.approx(ratios)
    variance = sum(variances)
    assert half_width(found) ** 2 == pytest.approx(variance * student(z_squared(250), 998))
    assert compare(sampled(*ys, x=np.repeat([1, 0], 500)), 0, 1, per_x=True).estimate is None


def test_a_covariate_takes_away_the_variance_that_it_explains():
    random = np.random.default_rng(3)
    x = random.normal(size=4000)
    y, arms = 0.7 * x + random.normal(0, 0.51**0.5, 4000), np.arange(4000) % 2
    cells = Cells.of(arms, y, x)
    plain, adjusted = (compare(each, 1, 0, scale="real") for each in (cells, cells.adjusted()))
    fitted = np.linalg.lstsq(np.column_stack([arms, x, np.ones(4000)]), y)[0]
    assert adjusted.estimate == pytest.approx(fitted[0])
    assert adjusted.variance / plain.variance == pytest.approx(0.51, abs=0.03)


def test_arms_that_are_never_in_one_cell_twice_show_their_spread_across_strata():
    a, b = np.random.default_rng(4).normal(size=(2, 200))
    found = compare(sampled(a, b, start=np.tile(np.arange(200), 2)), 0, 1, scale="real")
    assert half_width(found) ** 2 == pytest.approx(
        (a - b).var() / 200 * student(z_squared(100), 199)
    )


def test_a_stratums_misfit_falls_mostly_on_the_arm_with_fewer_plays():
    a, b = np.random.default_rng(4).normal(size=(2, 200))
    starts = np.concatenate([np.arange(200).repeat(3), np.arange(200)])
    cells = sampled(a.repeat(3), b, start=starts)
    found = compare(cells, 0, 1, scale="real", allow_steps=False)
    # Least squares leaves 1/4 of a gap on each of three plays and 3/4 on the one.
    share = (3 * (1 / 4 / 3) ** 2 + (3 / 4) ** 2) * 4 / 3
    variance = share * (a - b).var() / 200
    assert half_width(found) ** 2 == pytest.approx(variance * student(z_squared(150), 599))


def test_values_that_have_not_varied_are_treated_as_if_one_had_been_zero():
    found = compare(sampled([0.999] * 10, [0.98] * 10), 0, 1, scale="real")
    assert half_width(found) ** 2 == pytest.approx(0.999**2 / 20 * 0.2 * student(z_squared(5), 18))
    for scale, values in (("amount", [0.0] * 50), ("real", [0.0] * 50), ("real", [1.0])):
        assert (
            half_width(compare(sampled(values, [*values, 2 * values[0]]), 0, 1, scale=scale))
            == math.inf
        )


def test_dependent_or_faded_units_count_as_that_many_fewer():
    fewer = compare(counted((1, 0, 30, 250), (1, 1, 10, 100)), 0, 1, scale="rate")
    cells = counted((1, 0, 120, 1000), (1, 1, 40, 400))
    dependent = compare(cells, 0, 1, scale="rate", dependence=np.array([4.0, 4.0]))
    cells.fading[:] = 0.25
    del cells.__dict__["weight"]
    assert dependent.interval == pytest.approx(fewer.interval)
    assert compare(cells, 0, 1, scale="rate").interval == pytest.approx(fewer.interval)


@pytest.mark.parametrize(("streak", "seen"), [(10.0, 90), (80.0, 50)])
def test_streaks_hide_up_to_half_the_scatter_within_a_stratum_and_that_is_put_back(streak, seen):
    cells = sampled(*np.random.default_rng(5).normal(size=(2, 50)))
    plain, streaky = (
        compare(cells, 0, 1, scale="real", dependence=np.full(2, each)) for each in (1.0, streak)
    )
    assert streaky.variance / plain.variance == pytest.approx(streak * 99 / seen)


@pytest.mark.parametrize("swing", [0.03, 0.05, 0.1])
def test_strata_that_disagree_beyond_two_standard_errors_add_their_jackknife_variance(swing):
    rows = []
    for start in range(10):
        wins = round(500 * swing) * (-1) ** start
        rows += [(start, 0, 250 + wins, 500), (start, 1, 250, 500)]
    guarded, plain = (
        compare(counted(*rows), 0, 1, scale="rate", allow_steps=each) for each in (True, False)
    )
    variance, jackknife = 0.5 / 5000, 10 * (swing / 9) ** 2
    expected = 1 + max(jackknife / variance - 10 / 9 - 2 * math.sqrt(20) / 9, 0)
    assert guarded.variance / plain.variance == pytest.approx(expected, rel=0.05)
    assert (expected > 1) == (swing > 0.03)


def test_one_meeting_is_no_comparison_if_one_arm_took_over_from_the_other():
    meeting = (2, 0, 1, 100), (2, 1, 90, 100)
    assert compare(counted(*meeting, (3, 1, 90, 100)), 1, 0, scale="rate").interval[0] > 0
    takeover = counted((1, 0, 1, 100), *meeting, (3, 1, 90, 100))
    assert compare(takeover, 1, 0, scale="rate").interval == (-math.inf, math.inf)
    assert compare(takeover, 1, 0, scale="rate", allow_steps=False).interval[0] > 0
    twice = counted((1, 0, 1, 100), *meeting, (3, 0, 1, 100), (3, 1, 90, 100), (4, 1, 90, 100))
    assert compare(twice, 1, 0, scale="rate").interval[0] > 0


@pytest.mark.parametrize("apart", ["start", "slot", "allowed"])
def test_arms_in_different_strata_have_not_met(apart):
    cells = sampled([1, 2, 3], [7, 8, 9], **{apart: [1, 1, 1, 2, 2, 2]})
    assert compare(cells, 0, 1) == compare(cells, 0, 5) == Difference()


def test_several_arms_at_once_get_what_each_gets_alone():
    random = np.random.default_rng(6)
    cells = Cells.of(
        random.integers(4, size=900), random.gamma(1, 1, 900), start=np.arange(900) // 9
    )
    dependence = np.array([1.0, 2.0, 1.5, 1.0])
    alone = [compare(cells, arm, 1, dependence=dependence) for arm in (3, 0, 2)]
    assert compare_each(cells, [3, 0, 2], 1, dependence=dependence) == alone
