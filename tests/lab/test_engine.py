from itertools import islice, pairwise

import numpy as np
import pytest

from service.core.errors import InvalidModel
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.model import Model
from service.lab.simulation.contenders import OwnPolicy, contenders
from service.lab.simulation.engine import compare, run_once
from service.lab.simulation.feedback import Feedback
from service.lab.simulation.sources import Chain, Independent, Recording
from service.lab.simulation.world import Episode, World

REWARDS = (0.0, 1.0)
COINS = Model(Bernoulli(), REWARDS)
ARMS = [Chain([[1 - mean, mean]] * 2, REWARDS) for mean in (0.2, 0.5, 0.9)]


class Always:
    """Plays fixed arms, and notes how many rewards the bandit had at each choice."""

    def __init__(self, *arms):
        self.arms, self.known = list(arms), {}

    def choose(self, bandit, challenger, excluded):
        self.bandit = bandit
        self.known[bandit.round] = sum(arm.evidence.lifetime.count for arm in bandit.arms)
        return list(self.arms), None


def run(policy, world, feedback=None):
    (contender,) = contenders([OwnPolicy("own", lambda seed: policy)], COINS, len(world.arms))
    return run_once(world, contender, feedback=feedback or Feedback())


def test_rested_regret_is_the_best_means_less_those_played():
    outcome = run(Always(0, 2), World(ARMS, plays=2, rounds=103))
    # Warm-up plays each arm twice in 3 rounds: 3 × 1.4 − 2 × 1.6. Then each round loses 0.3.
    assert outcome.plays == [102, 2, 102]
    assert outcome.regret[-1] == pytest.approx(1.0 + 100 * 0.3)


def test_restless_regret_is_against_the_best_fixed_arm_on_the_same_steps():
    world = World(ARMS, plays=1, rounds=200, restless=True)
    episode = Episode(World(ARMS, 1, 200), seed=0, run=0)
    steps = np.array([[episode.play(arm, 1)[1] for _ in range(200)] for arm in range(3)])
    earned = steps[[0, 1, 2] + [1] * 197, range(200)].sum()
    assert run(Always(1), world).regret[-1] == steps.sum(axis=1).max() - earned


def test_a_delayed_reward_misses_that_many_decisions():
    run(policy := Always(0), World(ARMS, 1, 100), Feedback(delay=7))
    assert all(known == rounds - 7 for rounds, known in policy.known.items())
    assert 99 in policy.known


def test_the_stated_share_of_rewards_is_lost():
    run(policy := Always(0), World(ARMS, 1, 4000), Feedback(loss=0.75))
    assert policy.known[3999] == pytest.approx(1000, abs=90)


def test_reordered_rewards_leave_the_transitions_of_the_true_order():
    cycle = Recording([0, 0, 1, 1], REWARDS)
    run(policy := Always(0), World([cycle, cycle], 1, 1000), Feedback(jitter=10))
    assert max(later - earlier for earlier, later in pairwise(policy.known.values())) > 1
    assert policy.bandit.arms[0].evidence.lifetime.transitions == pytest.approx([247] * 4, abs=6)


def test_results_depend_on_the_seed_but_not_on_cores_or_other_policies():
    world, feedback = World(ARMS, 1, 150), Feedback(delay=1, jitter=3, loss=0.1)
    field = contenders(["beta_thompson", "thompson"], COINS, 3)
    results = compare(world, field, 3, 5, feedback, jobs=1)
    assert compare(world, field, 3, 5, feedback, jobs=2) == results
    assert compare(world, field[1:], 3, 5, feedback) == results[1:]
    assert compare(world, field, 3, 6, feedback) != results
    assert len(set(results[0].regrets)) == 3


def test_the_summary_of_runs():
    (result,) = compare(World(ARMS, 1, 300), contenders(["uniform"], COINS, 3), runs=30)
    assert result.regret_mean == pytest.approx(300 * (0.7 + 0.4) / 3, rel=0.03)
    assert result.regret_se == pytest.approx(np.std([0.7, 0.4, 0]) * np.sqrt(300 / 30), rel=0.3)
    assert result.regret_mean < result.regret_p95 <= max(result.regrets)
    assert (result.curve[0].round, result.curve[-1].round) == (1, 300)


def take(source, count, seed=0):
    return np.array(list(islice(source.steps(np.random.default_rng(seed)), count)))


def test_a_chain_starts_from_its_stationary_law_and_follows_its_rows():
    chain = Chain([[0.9, 0.1], [0.3, 0.7]], (2.0, 6.0))
    assert chain.mean == pytest.approx(3.0)
    assert np.mean([take(chain, 1, seed)[0, 0] for seed in range(600)]) == pytest.approx(0.25, 0.2)
    states = take(chain, 20_000)[:, 0]
    assert states[1:][states[:-1] == 1].mean() == pytest.approx(0.7, abs=0.02)


def test_a_chain_may_end_in_one_state_but_not_in_either_of_two():
    assert Chain([[1, 0], [0.5, 0.5]], (2.0, 6.0)).mean == 2
    with pytest.raises(InvalidModel, match="never meet"):
        Chain([[1, 0], [0, 1]], REWARDS)


@pytest.mark.parametrize(
    ("family", "variance"), [(Gaussian(3), 9), (Poisson(), 4), (Exponential(), 16)]
)
def test_independent_values_have_their_familys_mean_and_variance(family, variance):
    values = take(Independent(family, 4.0), 20_000)[:, 1]
    assert (values.mean(), values.var()) == pytest.approx((4, variance), rel=0.06)


def test_a_recording_starts_anywhere_and_wraps_around():
    recording = Recording(range(300), [float(state) for state in range(300)])
    first, second = (take(recording, 700, seed)[:, 1] for seed in (0, 1))
    assert first[0] != second[0]
    assert set(np.diff(first)) == {1, -299}
