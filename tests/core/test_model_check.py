import numpy as np
import pytest

from benchmarks.interval_coverage import Runs, cases, looks, markov_case
from service.core.analysis import model_check
from service.core.assessment import sums_of
from service.core.families.iid import Bernoulli, Gaussian
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from tests.support import chains
from tests.support.evidence import having_seen

STICKY = chains.two_states(0.05, 0.05)
KNOWN, COIN = Model(MarkovFamily(STICKY, [0, 1]), (0.0, 1.0)), Model(Bernoulli(), (0.0, 1.0))
TRUE_MODELS = [
    *(case for case in cases() if case.chain is not None),
    markov_case("Narrow range", np.array([[0.5, 0.5], [1, 0]]), [0, 1], 0.45),
    markov_case("Cycle", np.array([[0.02, 0.98, 0], [0, 0, 1], [1, 0, 0]]), [0, 1, 5], 1.98),
]


def contradicted_arms(bandit):
    return model_check.contradicted_arms(sums_of(bandit))


def expected_transitions(bandit, arm):
    return model_check.expected_transitions(sums_of(bandit), arm)


def walk(up, down, steps):
    return chains.walk(chains.two_states(up, down), steps, np.random.default_rng(0))


@pytest.mark.parametrize("case", TRUE_MODELS, ids=lambda case: case.name)
def test_a_true_model_raises_no_alarm_on_any_arm_at_any_look(case):
    runs = Runs(case, 100, seed=1)
    assert not [count for count in looks(1000, 1.5) if contradicted_arms(runs.advance_to(count))]


def test_arms_of_another_stickiness_are_found_but_not_those_of_another_mean():
    member = chains.member(STICKY, [0, 1], 0.2)
    paths = [walk(0.5, 0.5, 60), walk(member[0, 1], member[1, 0], 3000), walk(0.01, 0.01, 3000)]
    bandit = having_seen(KNOWN, [*paths, [0] * 50_000, []])
    assert contradicted_arms(bandit) == [0, 2]
    bandit.set_active([0], False)
    assert contradicted_arms(bandit) == [2]


def test_bernoulli_arms_with_streaks_are_found():
    paths = [walk(0.3, 0.7, 2000), walk(0.1, 0.1, 100), [0, 1] * 30]
    assert contradicted_arms(having_seen(COIN, paths)) == [1, 2]


def test_one_forbidden_transition_is_enough_unless_a_lost_reward_explains_it():
    ladder = [[0.5, 0.5, 0], [0.25, 0.5, 0.25], [0, 0.5, 0.5]]
    model = Model(MarkovFamily(ladder, [0, 1, 2]), (0.0, 1.0, 2.0))
    assert contradicted_arms(having_seen(model, [[0, None, 2, 1], [0, 2, 1]])) == [1]


def test_a_model_that_is_off_by_a_hair_passes_however_long_the_run():
    bandit = having_seen(KNOWN, [[0, 1], [0, 1]])
    for arm, rate in zip(bandit.arms, (0.051, 0.06), strict=True):
        for counts in (arm.evidence.adjacent, arm.evidence.lifetime.transitions):
            np.frombuffer(counts)[:] = 1e8 * chains.two_states(rate, rate).ravel()
        arm.evidence.lifetime.count = 2e8
    assert contradicted_arms(bandit) == [1]


def test_drift_that_has_been_forgotten_is_no_contradiction():
    path = walk(0.9, 0.1, 1000) + walk(0.1, 0.9, 1000)
    assert contradicted_arms(having_seen(COIN, [path])) == [0]
    assert contradicted_arms(having_seen(COIN, [path], half_life=100)) == []


def test_expected_transitions_are_the_members_at_the_arms_mean():
    paths = [[1, 1, 1, 0], [1], []]
    member = chains.member(STICKY, [0, 1], chains.theta_of(STICKY, [0, 1], 0.75))
    bandit = having_seen(KNOWN, paths)
    assert np.array(expected_transitions(bandit, 0)) == pytest.approx(member)
    assert expected_transitions(bandit, 1)[1] == pytest.approx([0, 1])
    assert expected_transitions(bandit, 2) is None
    assert expected_transitions(having_seen(COIN, paths), 0) == [[0.25, 0.75]] * 2


@pytest.mark.parametrize("model", [Model(None, (0.0, 1.0)), Model(Gaussian(1))])
def test_models_without_transitions_cannot_be_contradicted(model):
    bandit = having_seen(model, [[0] * 100 + [1] * 100])
    assert contradicted_arms(bandit) == []
    assert expected_transitions(bandit, 0) is None
