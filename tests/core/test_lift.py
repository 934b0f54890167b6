import numpy as np
import pytest

from benchmarks.lift_coverage import SCENARIOS, covers
from service.core.analysis.lift import Group, lift


def group_of(units):
    group = Group()
    for rewards in units:
        for index, reward in enumerate(rewards):
            group.add(index, sum(rewards[:index]), reward)
    return group


def test_sums_kept_play_by_play_give_the_scatter_between_units():
    generator = np.random.default_rng(0)
    units = [generator.normal(size=generator.integers(1, 9)).tolist() for _ in range(50)]
    mean = np.concatenate(units).mean()
    group = group_of(units)
    assert (group.units, group.mean) == (50, pytest.approx(mean))
    assert group.scatter() == pytest.approx(sum((sum(u) - mean * len(u)) ** 2 for u in units))


def test_a_holdout_with_no_success_yet_is_not_taken_as_certain():
    result = lift(group_of([[1]] * 50 + [[0]] * 4950), group_of([[0]] * 100), 1, 1.0)
    assert (result.estimate, result.relative) == (0.01, None)
    assert result.interval[0] < -0.02  # None in 100 is what a rate of 0.03 gives one time in 20.


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_interval_covers_the_true_lift(name):
    covered, widths = zip(*(covers(SCENARIOS[name], seed, 500) for seed in range(12)), strict=True)
    assert all(covered)
    assert 0 < np.median(widths) < 4  # The lift could be anything from -2 to 2.


def test_the_lift_of_two_plays_a_decision_is_worked_out_as_by_hand():
    random = np.random.default_rng(0)
    policy, holdout = random.normal(3, 1, (900, 2)), random.normal(2, 2, (100, 2))
    result = lift(group_of(policy.tolist()), group_of(holdout.tolist()), 2, None, (1.0, 3.0))
    policy, holdout = policy.sum(axis=1), holdout.sum(axis=1)
    difference = policy.mean() - holdout.mean()
    assert result.estimate == pytest.approx(difference)
    assert result.relative == pytest.approx(difference / holdout.mean())
    # Two unseen units of the wider group are allowed for on each side. At 100 units, the mixture's
    # likelihood ratio is exp(z²/4)/√2, which reaches 1/0.05 at this z.
    unseen, z = 2 * holdout.var(), np.sqrt(4 * np.log(20 * np.sqrt(2)))
    variance = (900 * policy.var() + unseen) / 900**2 + 3 * (100 * holdout.var() + unseen) / 100**2
    margin = z * np.sqrt(variance)
    assert result.interval == pytest.approx((difference - margin, difference + margin))


@pytest.mark.parametrize("plays", [1, 3])
def test_the_interval_stays_within_what_is_possible(plays):
    policy, holdout = [[1] * plays] * 40 + [[0] * plays] * 10, [[0] * plays, [1] * plays]
    assert lift(group_of(policy), group_of(holdout), plays, 1.0).interval == (-plays, plays)
