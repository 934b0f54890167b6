"""The statistic that sums rewards by arm, period and slot."""

import json
from collections import defaultdict

import numpy as np
import pytest

from service.core.bandit import Bandit
from service.core.families.iid import Gaussian
from service.core.model import Model
from service.core.observation import NO_STATE, Observation
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.statistics.cells import KEYS, SUMS, Cells
from service.core.statistics.periods import Grid, Periods


def new(arms=3, half_life=None, slots=None):
    model = Model(Gaussian(1), slots=slots)
    bandit = Bandit(model, RoundRobinKLUCB(), arms, 2 if slots else 1, half_life)
    return bandit, bandit.statistic(Periods)


def assert_same(ours, theirs):
    assert ours.starts.tolist() == theirs.starts.tolist()
    for name in (*KEYS, *SUMS):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=1e-9), name


def test_cells_hold_the_sums_of_their_rewards():
    random, (bandit, periods) = np.random.default_rng(0), new(slots="learn")
    plays = []
    for _ in range(3000):
        decision = bandit.serve(random.permutation(3)[:2].tolist())
        for slot, arm in enumerate(decision.arms):
            value = float(random.poisson(1))
            bandit.reward(decision, arm, value)
            plays.append((decision.round, arm, slot, value))
    groups = defaultdict(list)
    for round_, arm, slot, value in plays:
        groups[Grid.of(3000, 3, None).span(round_)[0], slot, arm].append(value)
    values, cells = [np.array(groups[key]) for key in sorted(groups)], periods.cells()
    assert cells.total.tolist() == [group.sum() for group in values]
    assert cells.nonzero.tolist() == [np.count_nonzero(group) for group in values]
    assert cells.scatter == pytest.approx([group.var() * len(group) for group in values])


@pytest.mark.parametrize("half_life", [None, 20])
def test_neither_the_order_of_rewards_nor_merging_changes_the_cells(half_life):
    random = np.random.default_rng(1)
    arms, values = random.integers(3, size=2000).tolist(), random.normal(size=2000).tolist()
    (prompt, ours), (late, theirs) = new(half_life=half_life), new(half_life=half_life)
    for arm, value in zip(arms, values, strict=True):
        prompt.reward(prompt.serve([arm]), value=value)
    decisions = [late.serve([arm]) for arm in arms]
    prompt.add_arms(400)
    late.add_arms(400)
    for index in random.permutation(2000):
        late.reward(decisions[index], value=values[index])
    assert_same(ours.cells(), theirs.cells())


@pytest.mark.parametrize("half_life", [None, 20])
def test_a_replica_that_loads_the_changed_parts_has_the_same_cells(half_life):
    random = np.random.default_rng(2)
    (bandit, periods), (_, copy) = new(half_life=half_life), new(half_life=half_life)
    bandit.remember(0, NO_STATE, 2.5, NO_STATE)
    written = []
    for round_ in range(1, 3000):
        bandit.reward(bandit.serve([int(random.integers(3))]), value=random.normal())
        if round_ in (1000, 2500):
            bandit.add_arms(150)
        written.append(len(periods.changed))
        while periods.changed:
            part = periods.changed.pop()
            copy.load(part, json.loads(json.dumps(periods.dump(part))))
    assert_same(periods.cells(), copy.cells())
    assert np.median(written) == 1


def test_a_new_arm_begins_a_period_and_history_has_its_own():
    bandit, periods = new()
    for round_ in range(1, 51):
        bandit.observe(0, Observation(bandit.serve([0]).round, round_, NO_STATE, 1.0))
        if round_ == 40:
            bandit.add_arms(1)
            bandit.remember(3, NO_STATE, 1.0, NO_STATE)
    cells = periods.cells()
    assert cells.starts.tolist() == [-1, 1, 33, 41]
    assert cells.count.tolist() == [1, 32, 8, 10]


@pytest.mark.parametrize(("arms", "half_life"), [(2, None), (2, 1), (2, 5000), (10_000, None)])
@pytest.mark.parametrize("rounds", [10**4, 10**7, 10**12])
def test_periods_are_few_however_many_rounds_have_passed(arms, half_life, rounds):
    grid = Grid.of(rounds, arms, half_life)
    round_, periods = grid.horizon + 1, 0
    while round_ <= rounds:
        start, round_ = grid.span(round_)
        assert grid.span(round_ - 1) == (start, round_)
        periods += 1
    assert periods <= (340 if arms == 2 else 15)


def test_revised_units_count_as_if_they_had_had_their_last_values_all_along():
    random, (bandit, periods) = np.random.default_rng(3), new()
    arms, values = random.integers(3, size=900), random.poisson(2, 900).astype(float)
    for arm in arms.tolist():
        periods.add(arm, bandit.serve([arm]).round, 7.0)
    bandit.add_arms(3000)  # The grid becomes coarser.
    for unit in random.permutation(900).tolist():
        periods.revise(arms[unit], unit + 1, 7.0, values[unit])
    assert_same(periods.cells(), Cells.of(arms, values))


def test_cells_add_up_to_the_sums_of_squares_and_products_of_all_their_units():
    x, y = np.random.default_rng(4).normal(5, 2, (2, 100))
    cells = Cells.of(0, y[:30], x[:30], start=33) + Cells.of(0, y[30:], x[30:], [1, 33] * 35)
    assert (cells.starts.tolist(), cells.count.tolist()) == ([1, 33], [35, 65])
    whole = cells.merged(period=0)
    found = np.concatenate([whole.x_scatter, whole.cross, whole.cross, whole.scatter])
    assert found == pytest.approx(99 * np.cov(x, y).ravel())


def test_a_period_keeps_a_bounded_number_of_sets_of_exclusions_apart():
    (_, periods), (_, copy) = new(arms=60), new(arms=60)
    for excluded in [(), (), (1, 2), (2, 1), *((arm,) for arm in range(1, 60))]:
        periods.learn_run(
            0, [Observation(1, 1, NO_STATE, 1.0, excluded=set(excluded))], (None, None)
        )
    assert sorted(periods.cells().count) == [1] * 31 + [2, 2]
    assert periods.figures()["counts"] == [63]
    for part in periods.changed:
        copy.load(part, json.loads(json.dumps(periods.dump(part))))
    copy.learn_run(0, [Observation(2, 2, NO_STATE, 1.0, excluded={59})], (None, None))
    assert_same(periods.cells(), copy.cells())
