import numpy as np
import pytest
from scipy.stats import kstest

from service.core.effects import scatter_and_movement
from service.core.errors import InvalidModel
from service.core.families.iid import Bernoulli
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.core.policies.draws import Draws
from service.core.policies.thompson.policy import Thompson
from tests.support.chains import law, two_states, walk
from tests.support.evidence import having_seen

LEARNED = Model(None, (0.0, 1.0))


def test_a_draw_depends_on_the_round_and_not_on_those_asked_before():
    in_order = Draws(7)
    expected = [in_order.at(round_, 5).tolist() for round_ in range(1000)]
    jumping = Draws(7)
    for round_ in (999, 3, 409, 408, 0, 818):
        jumping.at(round_, 6)
        assert jumping.at(round_, 5).tolist() == expected[round_]


def test_no_two_seeds_streams_or_rounds_share_draws():
    sources = [Draws(seed, stream=s) for seed in (0, 1, 2**32, 2**64 - 1) for s in (0, 1)]
    draws = np.array([each.at(round_, 50) for each in sources for round_ in range(100)]).ravel()
    assert len(set(draws)) == len(draws)
    assert kstest(draws, "norm").pvalue > 0.01


@pytest.mark.parametrize("seed", [-1, 2**64])
def test_a_seed_out_of_range_is_refused(seed):
    with pytest.raises(InvalidModel, match="seed"):
        Thompson(seed)


def shares(model, paths, seed=0, rounds=2000):
    bandit = having_seen(model, paths)
    bandit.set_policy(Thompson(seed))
    chosen = [bandit.decide().arms[0] for _ in range(rounds)]
    return np.bincount(chosen, minlength=len(paths)) / rounds


STEADY_LEADER = [1, 1, 0, 1, 0, 0, 1, 1, 0, 1] * 100
IN_STREAKS = ([0] * 60 + [1] * 40) * 3
MIXED = [0, 0, 1, 1, 0, 1, 0, 0, 0, 1] * 30


def test_a_poor_record_made_of_few_streaks_gets_more_second_chances():
    _, in_streaks, mixed = shares(LEARNED, [STEADY_LEADER, IN_STREAKS, MIXED])
    assert in_streaks > 0.02
    assert mixed < 0.001


def test_a_sticky_family_forgives_a_record_that_coins_would_not():
    sticky = Model(MarkovFamily(two_states(0.02, 0.02), [0, 1]), (0.0, 1.0))
    assert shares(sticky, [STEADY_LEADER, IN_STREAKS])[1] > 0.02
    assert shares(Model(Bernoulli(), (0.0, 1.0)), [STEADY_LEADER, IN_STREAKS])[1] < 0.001


def test_an_arm_that_never_moved_is_judged_by_how_the_others_move():
    sticky_leader = ([1] * 60 + [0] * 40) * 10
    assert shares(LEARNED, [sticky_leader, [0] * 50])[1] > 0.02
    assert shares(LEARNED, [STEADY_LEADER, [0] * 50])[1] < 0.001


def test_the_units_of_rewards_do_not_matter():
    paths = [[0, 1, 2, 2, 1] * 4, [2, 2, 0, 0, 1] * 5, [1] * 9]
    plain = shares(Model(None, (0.0, 1.0, 4.0)), paths, rounds=300)
    assert plain.min() > 0
    scaled = shares(Model(None, (-1e11, 0.0, 3e11)), paths, rounds=300)
    assert scaled.tolist() == plain.tolist()


@pytest.mark.parametrize(
    ("chain", "rewards"),
    [
        (two_states(0.05, 0.2), (0.0, 1.0)),
        (two_states(0.7, 0.8), (0.0, 1.0)),
        (np.array([[0.9, 0.1, 0], [0.1, 0.7, 0.2], [0, 0.1, 0.9]]), (0.0, 0.3, 1.0)),
        # A slow switch hidden behind coin tosses, which the lag-1 correlation would miss.
        (np.kron(two_states(0.02, 0.02), two_states(0.5, 0.5)), (0.0, 0.6, 0.4, 1.0)),
    ],
)
def test_the_pace_gives_the_variance_of_a_long_run_mean(chain, rewards):
    stationary = law(chain)
    deviations = np.array(rewards) - stationary @ rewards
    covariances = [
        (stationary * deviations) @ np.linalg.matrix_power(chain, lag) @ deviations
        for lag in range(500)
    ]
    path = walk(chain, 40_000, np.random.default_rng(0))
    tally = having_seen(Model(None, rewards), [path]).arms[0].evidence.weighted
    scatter, movement = scatter_and_movement(tally, np.array(rewards))
    variance = scatter / len(path) * (2 * scatter / movement - 1)
    assert variance == pytest.approx(2 * sum(covariances) - covariances[0], rel=0.1)
