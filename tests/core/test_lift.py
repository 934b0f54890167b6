import numpy as np
import pytest

from benchmarks.lift_coverage import SCENARIOS, covers
from service.core.analysis.comparison import compare
from service.core.analysis.lift import Group, lift, over_even_split
from service.core.observation import NO_STATE
from service.core.statistics.cells import Cells
from tests.support.verdicts import COIN, Run

RATES, REALS = (0.0, 1.0), (-np.inf, np.inf)


def group_of(units):
    group = Group()
    for rewards in units:
        for index, reward in enumerate(rewards):
            group.add(index, sum(rewards[:index]), reward)
    return group


def test_sums_kept_play_by_play_give_the_comparison_of_whole_units():
    random = np.random.default_rng(0)
    units = [random.normal(3, 1, random.integers(1, 9)).tolist() for _ in range(150)]
    cells = Cells.of(np.arange(150) >= 100, list(map(sum, units)), list(map(len, units)))
    expected = compare(cells, 0, 1, scale="real", per_x=True, dependence=np.array([1.0, 3.0]))
    found = lift([(group_of(units[:100]), group_of(units[100:]))], 2, REALS, (1.0, 3.0))
    ours, theirs = np.concatenate(units[:100]).mean(), np.concatenate(units[100:]).mean()
    assert (found.estimate, found.relative) == pytest.approx(
        (2 * (ours - theirs), ours / theirs - 1)
    )
    assert found.interval == pytest.approx(2 * np.array(expected.interval))


def test_a_holdout_with_no_success_yet_is_not_taken_as_certain():
    found = lift([(group_of([[1]] * 50 + [[0]] * 4950), group_of([[0]] * 100))], 1, RATES)
    assert (found.estimate, found.relative) == (0.01, None)
    assert found.interval[0] < -0.02  # None in 100 is what a rate of 0.03 gives one time in 20.


def test_a_change_of_the_holdouts_share_as_the_base_rate_moves_makes_no_lift():
    def side(rate, units):
        return group_of([[float(unit < rate * units)] for unit in range(units)])

    strata = [(side(0.1, 1000), side(0.1, 1000)), (side(0.5, 1900), side(0.5, 100))]
    assert lift(strata, 1, RATES).estimate == pytest.approx(0)


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_interval_covers_the_true_lift(name):
    covered, widths = zip(*(covers(SCENARIOS[name], seed, 500) for seed in range(12)), strict=True)
    assert all(covered)
    assert 0 < np.median(widths) < 4  # The lift could be anything from -2 to 2.


@pytest.mark.parametrize("plays", [1, 3])
def test_the_interval_stays_within_what_is_possible(plays):
    policy, holdout = [[1] * plays] * 40 + [[0] * plays] * 10, [[0] * plays, [1] * plays]
    low, high = lift([(group_of(policy), group_of(holdout))], plays, RATES).interval
    assert -plays == low < 0.3 * plays < high <= plays


@pytest.mark.parametrize("model", [COIN, COIN.minimizing()])
@pytest.mark.parametrize("imported", [0, 500])
def test_the_gain_over_an_even_split_is_of_live_plays_alone(model, imported):
    run, rates = Run(model, arms=3, policy="default"), np.array([0.2, 0.5, 0.7])
    for play in range(imported):
        run.bandit.remember(1, play % 2, model.score(play % 2), NO_STATE)
    assessment = run.play(3000, run.clicks(*rates)).assess()
    truth = (assessment.sums.arms.plays - [0, imported, 0] - 1000) @ rates
    found = over_even_split(assessment.estimates)
    assert found.interval[0] < truth < found.interval[1]
    assert found.estimate == pytest.approx(truth, rel=0.4)
    assert model.sign * found.relative > 0.3
