"""The rules for `clear` and `close`, each on both sides of its threshold."""

import math

import numpy as np
import pytest
from scipy.special import lambertw

from benchmarks.verdicts import races
from service.core.analysis.comparison import Difference
from service.core.analysis.forecast import plan
from service.core.analysis.stopping import Contest, loss_share, pair_level
from service.core.analysis.sums import Setting
from service.core.assessment import Assessment, watch
from service.core.bandit import Bandit
from service.core.families.iid import Gaussian
from service.core.model import Model
from service.core.policies.weighted import Fixed


def contest(means, leaders, margin=3.0, apart=(), sign=1.0, **options):
    """Every difference has variance 1. Pairs that are `apart` never met."""

    def versus(arm, level):
        gaps = sign * (np.array(means) - means[arm])
        return [
            Difference()
            if other == arm or {arm, other} in apart
            else Difference(gap, (gap - margin, gap + margin), z_squared=margin**2)
            for other, gap in enumerate(gaps)
        ]

    rivals = [arm for arm in range(len(means)) if arm not in leaders]
    return Contest(versus, leaders, rivals, np.arange(len(means), 0.0, -1), sign, **options)


@pytest.mark.parametrize(
    ("arms", "plays", "pairs"), [(1, 1, 1), (2, 1, 1), (5, 1, 4), (6, 2, 8), (4, 4, 6)]
)
def test_the_error_rate_is_shared_among_the_pairs(arms, plays, pairs):
    assert pair_level(arms, plays) == pytest.approx(1 - 0.05 / pairs)


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_each_leader_must_beat_every_rival(sign):
    assert contest([9, 5.9, 0], [0], sign=sign).contenders == []
    assert contest([9, 6.1, 0], [0], sign=sign).contenders == [1]
    assert contest([9, 8, 4.9], [0, 1], sign=sign).contenders == []
    assert contest([9, 7, 4.9], [0, 1], sign=sign).contenders == [2]
    assert contest([7, 9, 4.9], [0, 1], sign=sign).contenders == [2]


def test_the_order_of_slots_must_be_shown_only_where_there_is_no_rival():
    assert contest([9, 5, 4], [0, 1, 2]).contenders == []
    assert contest([9, 5, 4], [0, 1, 2], is_ordered=True).contenders == [2]
    assert contest([9, 5, 1], [0, 1, 2], is_ordered=True).contenders == []
    assert contest([9, 8, 1], [0, 1], is_ordered=True).contenders == []


def test_a_rival_is_beaten_through_an_arm_only_if_that_one_is_beaten_and_beats_it():
    assert contest([9, 5, 1], [0], apart=[{0, 2}]).contenders == []
    assert contest([9, 7, 1], [0], apart=[{0, 2}]).contenders == [1, 2]
    assert contest([9, 5, 3], [0], apart=[{0, 2}]).contenders == [2]


def test_a_rivals_share_of_the_loss_is_the_worst_over_its_true_mean():
    gaps = np.linspace(0.1, 20, 200_000)
    worst = ((gaps - 0.3) * np.exp(-2 * gaps * 1.5 / 4)).max() / 0.3
    assert loss_share(1.5, 4.0, 0.3) == pytest.approx(worst)
    assert min(loss_share(-1.0, 1.0, 0.3), loss_share(1.0, math.inf, 0.3)) > 1e6


@pytest.mark.parametrize("sign", [1.0, -1.0])
@pytest.mark.parametrize(("leaders", "rivals"), [(1, 1), (1, 4), (2, 3)])
@pytest.mark.parametrize("factor", [0.99, 1.01])
def test_equal_rivals_are_close_at_lamberts_threshold(leaders, rivals, factor, sign):
    lead = factor * lambertw(leaders * rivals / math.e).real / (2 * 0.5)
    means = np.array([lead] * leaders + [0.0] * rivals)
    assert contest(means, list(range(leaders)), sign=sign).is_close(0.5, means) == (factor > 1)


def test_close_needs_the_lead_over_all_plays_too_and_a_meeting_with_every_rival():
    means = np.array([1.0, 0.0])
    assert contest(means, [0]).is_close(0.5, 0.3 * means)
    assert not contest(means, [0]).is_close(0.5, 0.25 * means)
    assert not contest(0.25 * means, [0]).is_close(0.5, means)
    assert not contest(means, [0], apart=[{0, 1}]).is_close(0.5, means)


def test_rivals_that_are_beaten_or_proved_within_the_tolerance_cost_nothing():
    for means, allowed, expected in (
        ([0, 0], 3.01, True),
        ([0, 0], 2.99, False),
        ([3.1, 0], 1e-6, True),
    ):
        assert contest(means, [0]).is_close(allowed, np.array(means)) == expected


def test_where_slots_differ_a_wrong_order_is_a_loss_too():
    means = np.array([9.1, 9.0, 0.0])
    assert contest(means, [0, 1]).is_close(0.5, means)
    assert not contest(means, [0, 1], is_ordered=True).is_close(0.5, means)


def two_arms(gap, level=0.0, retired=0, slots=None, tolerance=0.01):
    """Imported rewards, 500 an arm, whose means differ by `gap` standard errors."""
    plays = 2 if slots else 1
    bandit = watch(Bandit(Model(Gaussian(1), slots=slots), Fixed(), 2 + retired, plays))
    bandit.set_active(range(2, 2 + retired), False)
    noise = np.random.default_rng(0).normal(size=500)
    for value in ((noise - noise.mean()) / noise.std()).tolist():
        bandit.remember(0, -1, level + value + gap / 250**0.5, -1)
        bandit.remember(1, -1, level + value, -1)
    return Assessment(bandit, Setting(tolerance=tolerance))


@pytest.mark.parametrize(("retired", "needed"), [(0, 3.16), (9, 3.85)])
def test_clear_needs_more_for_each_arm_that_was_ever_in_the_running(retired, needed):
    assert [
        two_arms(needed + step, retired=retired, tolerance=1e-6).state for step in (-0.03, 0.03)
    ] == [
        "open",
        "clear",
    ]


@pytest.mark.parametrize(("slots", "reward"), [(None, 1), ((1, 0.5), 1.5), ((1, 2), 1.5)])
@pytest.mark.parametrize("level", [100, -100])
def test_the_tolerance_is_a_share_of_the_leaders_reward(level, slots, reward):
    needed = lambertw(1 / math.e).real / 2 / 250**0.5 / (100 * reward)
    states = [
        two_arms(1, level, slots=slots, tolerance=needed * factor).state for factor in (0.97, 1.04)
    ]
    assert states == ["open", "close"]


@pytest.mark.slow
def test_stopping_at_close_loses_no_more_than_the_tolerance_at_the_worst_gap():
    ends = [races.run(races.Race([0.2, 0.221]), "fixed", seed, "close") for seed in range(40)]
    assert 0.002 < np.mean([end.expected_loss for end in ends]) <= 0.01


@pytest.mark.slow
def test_most_even_splits_are_clear_by_the_planned_time():
    planned, race = plan(0.3, 0.2, arms=3), races.Race([0.3, 0.3, 0.36])
    times = [races.run(race, "fixed", seed, "clear", 300).decisions for seed in range(60)]
    assert np.quantile(times, 0.8) == pytest.approx(planned, rel=0.15)


@pytest.mark.slow
def test_a_plan_for_revenue_allows_for_its_skew():
    """Planned as normal rewards of that spread, it is a quarter too long."""
    sd = (0.115 * np.exp(races.ORDER_SIGMA**2) - 0.115**2) ** 0.5
    race = races.Race([0.1, 0.13], orders=True)
    times = [races.run(race, "fixed", seed, "clear", 1200).decisions for seed in range(200)]
    assert plan(0.1, 0.3, sd) == pytest.approx(np.quantile(times, 0.8), rel=0.15)
