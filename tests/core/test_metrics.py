"""Short seeded forms of `benchmarks.metrics`, and the cases that its rules are there for."""

import numpy as np
import pytest
from numpy.random import default_rng

from benchmarks import metrics as benchmark
from service.core.analysis.metrics import Measured, guardrail_states
from service.core.bandit import Bandit
from service.core.families.iid import Bernoulli
from service.core.model import Model
from service.core.policies.weighted import Fixed
from service.core.statistics.cells import Cells
from service.core.statistics.metrics import UNMATCHED, MetricTable, add_unit
from service.core.statistics.segment_values import REST, SegmentValues


def bandit():
    return Bandit(Model(Bernoulli(), (0, 1)), Fixed(), 40)


def errors(control, other, plays=2000):
    counts = np.repeat([control, other], plays)
    values = np.arange(2 * plays) % plays < counts
    return Measured(Cells.of(np.repeat([0, 1], plays), values), "rate")


def test_intervals_hold_under_an_adaptive_split_and_a_moving_base_rate():
    runs = [benchmark.covered(random, "thompson", 4000) for random in default_rng(0).spawn(5)]
    assert np.mean([list(run.values()) for run in runs]) >= 0.9


def test_the_interval_is_about_as_wide_as_that_of_gbstats():
    assert 1 < benchmark.width_ratio(20_000) < 1.1


def test_harm_is_found_soon_and_no_harm_is_not():
    randoms = default_rng(0).spawn(3)
    assert np.median([benchmark.plays_until_retired(r, "fixed", 18_000) for r in randoms]) < 2500
    assert not any(benchmark.harmless_arm_is_retired(random, 3000) for random in randoms)


def test_alike_segments_do_not_differ():
    assert not any(benchmark.any_segment_differs(r, 5000) for r in default_rng(0).spawn(2))


def test_a_covariate_brings_the_verdict_sooner():
    runs = [benchmark.decisions_to_clear(random, 50_000) for random in default_rng(0).spawn(15)]
    plain, adjusted = np.median(runs, axis=0)
    assert adjusted < 0.7 * plain


def test_more_guardrails_need_more_evidence_of_a_breach():
    metric = errors(100, 160)  # About 3.9 standard errors.
    states = [guardrail_states(metric, 0, [1], 0, -1, count, False) for count in (1, 100)]
    assert states == [["breached"], ["unknown"]]


@pytest.mark.parametrize(
    ("means", "sign", "state"),
    [
        ((100, 95), 1, "holds"),
        ((100, 85), 1, "breached"),
        ((100, 85), -1, "holds"),
        ((100, 115), -1, "breached"),
        ((-100, -105), 1, "holds"),
        ((-100, -115), 1, "breached"),
        ((-100, -85), -1, "breached"),
        ((100, 90), 1, "unknown"),
    ],
)
def test_a_guardrail_is_a_share_of_the_size_of_the_controls_mean(means, sign, state):
    values = np.repeat(means, 1000) + np.tile([-10, 10], 1000)
    metric = Measured(Cells.of(np.repeat([0, 1], 1000), values), "real")
    assert guardrail_states(metric, 0, [1], 0.1, sign, 1, False) == [state]


def test_errors_against_a_control_that_has_none_are_a_breach():
    assert guardrail_states(errors(0, 60), 0, [1], 0.2, -1, 1, False) == ["breached"]


def test_a_covariate_is_not_fitted_to_a_few_values():
    """Otherwise these three orders, which happen to follow it exactly, would seem free of noise."""
    values = np.zeros(400)
    values[[0, 2, 4]] = 50
    cells = Cells.of(np.arange(400) % 2, values, x=values)
    assert Measured(cells, "amount", "covariate").versus(1, [0]) == Measured(
        cells, "amount"
    ).versus(1, [0])


def test_a_missing_covariate_counts_as_the_mean_of_the_others():
    table, values, known = bandit().statistic(MetricTable), [1, 4, 2, 9, 5], [3, None, 1, 8, None]
    for unit in zip(values, known, strict=True):
        add_unit(table.cells_to_change(1, 0, 0, set(), [0])[0]["m"], unit)
    cells, _ = table.read("m")
    expected = np.cov(values, [3, 4, 1, 8, 4]) * 4
    found = [[cells.scatter[0], cells.cross[0]], [cells.cross[0], cells.x_scatter[0]]]
    assert found == pytest.approx(expected)


def test_the_sets_of_exclusions_in_a_period_are_bounded():
    table = bandit().statistic(MetricTable)
    for excluded in [*range(1, 40), 1, 39]:
        add_unit(table.cells_to_change(1, 0, 0, {excluded}, [0])[0]["m"], (1, None))
    cells, _ = table.read("m")
    assert (len(cells.arm), cells.count.sum()) == (33, 41)
    assert cells.count[cells.allowed == UNMATCHED].tolist() == [8]


def test_common_values_are_found_among_many_rare_ones_and_twenty_are_kept():
    values, random = bandit().statistic(SegmentValues), default_rng(0)
    for number in range(20_000):
        is_common = number > 500 and random.random() < 0.4
        values.place(0, f"common {random.integers(30)}" if is_common else number, f"u{number}")
    named = values.named(0)
    assert len(named) == 20
    assert all(name.startswith("common") for name in named.values())
    assert values.place(0, "new", "u") == REST
