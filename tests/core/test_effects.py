"""The model of effects, on rewards whose effects are known."""

from dataclasses import replace

import numpy as np
import pytest

from service.core.effects import Effects, Priors, TwoWay
from service.core.families.iid import Bernoulli, Poisson
from service.core.model import Model
from service.core.statistics.cells import Cells

COINS = Model(Bernoulli(), (0.0, 1.0))


def coins(*groups):
    """Each group is an arm, the keys of its cell, and its successes out of its plays."""
    cells = [
        Cells.of(arm, np.arange(plays) < successes, **keys)
        for arm, keys, successes, plays in groups
    ]
    return sum(cells[1:], cells[0])


@pytest.mark.parametrize("other", [{"start": 5000}, {"allowed": 7}])
def test_simpsons_paradox_is_undone_for_periods_and_for_exclusions(other):
    cells = coins(
        (0, {}, 900, 9000), (1, {}, 100, 1000), (0, other, 400, 1000), (1, other, 3600, 9000)
    )
    effects = Effects(COINS, cells, 2, 1)
    assert effects.means == pytest.approx([0.25, 0.25], abs=0.005)
    assert (effects.worth < effects.counts).any()


@pytest.mark.parametrize(("successes", "is_adjusted"), [(1105, False), (1120, True)])
def test_periods_count_once_the_base_rate_has_moved_more_than_by_chance(successes, is_adjusted):
    # The two-proportion z is 2.42 and 2.76, on either side of the 2.58 that has a chance of 1%.
    cells = coins((0, {}, 1000, 10_000), (0, {"start": 5000}, successes, 10_000))
    assert Effects(COINS, cells, 1, 1, Priors(0.01)).compares_within_blocks == is_adjusted


@pytest.mark.parametrize(
    ("plays", "rate", "is_reported"),
    [(10_000, 0.115, False), (10_000, 0.125, True), (10**6, 0.105, False)],
)
def test_a_move_is_reported_if_it_is_beyond_doubt_and_large_enough(plays, rate, is_reported):
    cells = coins((0, {}, plays / 10, plays), (0, {"start": 5000}, plays * rate, plays))
    movement = Effects(COINS, cells, 1, 1).movement
    assert (movement is not None) == is_reported
    if is_reported:
        assert (movement.lowest, movement.highest) == pytest.approx((0.1, rate))


def test_slot_weights_are_learned_though_the_order_changed_with_the_base_rate():
    groups = [
        (arm, {"start": start, "slot": slot}, plays * base * (1, 0.5)[arm] * (1, 0.3)[slot], plays)
        for start, base, usual in ((1, 0.1, 0), (5000, 0.4, 1))
        for arm in (0, 1)
        for slot in (0, 1)
        for plays in [16_000 if (arm == slot) == usual else 4000]
    ]
    effects = Effects(replace(COINS, slots="learn"), coins(*groups), 2, 2)
    assert effects.slot_weights == pytest.approx([1, 0.3], abs=0.03)
    assert effects.means[1] / effects.means[0] == pytest.approx(0.5, abs=0.05)


def test_dispersion_is_the_variance_over_what_the_family_allows():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.poisson(4, 5000), 3 * rng.poisson(2, 5000)])
    cells = Cells.of(np.repeat([0, 1], 5000), values)
    assert Effects(Model(Poisson()), cells, 2, 1).dispersion == pytest.approx([1, 3], rel=0.06)


@pytest.mark.parametrize("correlation", [0.0, 0.6])
def test_streaks_widen_a_mean_as_they_do_in_an_autoregression(correlation):
    values = np.random.default_rng(0).normal(size=20_000)
    for index in range(1, len(values)):
        values[index] += correlation * values[index - 1]
    cells = Cells.of(0, values)
    cells = replace(cells, links=cells.count - 1, steps=np.array([np.sum(np.diff(values) ** 2)]))
    effects = Effects(Model(None), cells, 1, 1)
    assert effects.streak_factors == pytest.approx(
        [(1 + correlation) / (1 - correlation)], rel=0.08
    )
    assert effects.streaks_are_evident == bool(correlation)


@pytest.mark.parametrize("shape", [(3, 8), (8, 3)])
def test_the_two_way_fit_is_ordinary_least_squares(shape):
    rng = np.random.default_rng(0)
    counts, means = rng.integers(1, 30, shape).astype(float), rng.normal(size=shape)
    counts[0, 1] = 0
    fit = TwoWay.fit(counts, counts * means, ridge=0.5)

    arms, strata = shape
    design = np.hstack([np.eye(arms).repeat(strata, axis=0), np.tile(np.eye(strata), (arms, 1))])
    weighted = design.T * counts.ravel()
    covariance = np.linalg.inv(weighted @ design + np.diag([0] * arms + [0.5] * strata))
    effects = covariance @ weighted @ means.ravel()
    assert [*fit.arms, *fit.columns] == pytest.approx(effects, abs=1e-5)
    gap = covariance[1, 1] + covariance[2, 2] - 2 * covariance[1, 2]
    first, second = counts.sum(axis=1)[1:3]
    added = fit.added_variance(np.full(arms, 2))[1]
    assert (1 + added) / first + 1 / second == pytest.approx(gap)
