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


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_interval_covers_the_true_lift(name):
    covered, widths = zip(*(covers(SCENARIOS[name], seed, 500) for seed in range(12)), strict=True)
    assert all(covered)
    assert 0 < np.median(widths) < 4  # The lift could be anything from -2 to 2.
