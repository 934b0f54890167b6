import math
import re
from itertools import islice

import numpy as np
import pytest
from scipy import stats

from markov_bandit import BadInput, OwnPolicy, simulate
from service.lab.simulation.results import Seen, summarise_verdicts
from service.lab.simulation.scenario import load_scenario
from service.lab.simulation.traffic import Subjects, Visitor

pytestmark = pytest.mark.slow

COINS = {"model": {"family": "bernoulli"}, "arms": [{"mean": 0.2}, {"mean": 0.8}], "runs": 1}
STATES = [{"name": "bad", "reward": 0}, {"name": "good", "reward": 1}]
STICKY = {"family": "markov", "states": STATES, "transitions": [[0.9, 0.1], [0.1, 0.9]]}


def world_of(scenario):
    given = load_scenario(scenario)
    return given.world(given.build()[1])


def fixed_play(world, arms):
    """The regret of playing those arms in every round, and the values by round and slot."""
    episode, values = world.episode(0, 0), []
    for round_ in range(1, world.rounds + 1):
        episode.visit(round_)
        values.append([episode.play(arm, round_, slot)[1] for slot, arm in enumerate(arms)])
    episode.mark()
    return episode.regret()[-1], np.array(values)


@pytest.mark.parametrize(
    ("name", "rate"),
    [
        ("steady", lambda b: 0.05),
        ("launch", lambda b: 0.03 + 0.12 * math.exp(-b / 8)),
        ("growth", lambda b: 0.02 + 0.0008 * b),
        ("weekly", lambda b: 0.1 if b % 28 >= 20 else 0.03),
    ],
)
def test_the_built_in_base_rates_move_the_clicks_and_the_regret(name, rate):
    rates = np.array([rate(batch) for batch in range(100)])
    regret, clicks = fixed_play(world_of(name), [3])
    assert regret == pytest.approx(1000 * rates.sum() * (1.2 - 0.9))
    expected = 900 * rates
    chi_square = ((clicks.reshape(100, 1000).sum(axis=1) - expected) ** 2 / expected).sum()
    assert chi_square < stats.chi2.ppf(0.999, 100)


@pytest.mark.parametrize(("name", "after"), [("break-to-0", 0), ("break-to-3", 0.03)])
def test_after_a_break_regret_and_verdicts_go_by_the_new_best_arm(name, after):
    world = world_of(name)
    regret, clicks = fixed_play(world, [0])
    assert regret == pytest.approx(30_000 * (0.06 - after))
    assert clicks.reshape(2, -1).mean(axis=1) == pytest.approx([0.1, after], abs=0.005)
    assert 30_000 in world.checkpoints()
    assert world.are_best([0], 30_000) and world.are_best([1], 30_001)
    assert world.loss([2], 30_001) == pytest.approx(1 / 6)


def test_a_group_has_its_own_means_and_no_regret_for_an_arm_that_it_excludes():
    groups = [{"share": 0.5, "exclude": [1]}, {"share": 0.25, "factor": [5, 1]}]
    regret, clicks = fixed_play(world_of(COINS | {"subjects": {"groups": groups}}), [0])
    assert regret == pytest.approx(10_000 * 0.25 * 0.6, rel=0.06)
    assert clicks.mean() == pytest.approx(0.75 * 0.2 + 0.25, abs=0.015)
    found = simulate(COINS | {"subjects": {"groups": groups[:1]}}, ["thompson"], rounds=400)
    assert found["thompson"].plays[1] == pytest.approx(200, abs=35)


def test_a_run_that_stops_at_a_verdict_plays_the_leader_from_then_on():
    found = simulate(COINS, ["uniform"], rounds=2000, looks=20, stop_at="clear")["uniform"]
    stopped = found.verdicts.median_rounds_to_clear
    assert stopped <= 300
    assert found.plays[0] == pytest.approx(stopped / 2, rel=0.3)
    assert found.verdicts.loss_at_close == 0


def test_a_slot_scales_its_clicks_and_a_wrong_order_has_regret():
    world = world_of("lagree")
    assert fixed_play(world, [0, 1, 2])[0] == 0
    regret, clicks = fixed_play(world, [1, 0, 4])
    assert regret == pytest.approx(10_000 * (0.9 * 0.1 - 0.6 * 0.1 + 0.3 * 0.2))
    assert clicks.mean(axis=0) == pytest.approx([0.35 * 0.9, 0.45 * 0.6, 0.05 * 0.3], abs=0.015)


def test_the_best_arm_belongs_in_the_heaviest_slot_wherever_that_is():
    world = world_of(COINS | {"plays": 2, "slot_weights": [0.5, 1], "rounds": 10})
    assert [fixed_play(world, arms)[0] for arms in ([0, 1], [1, 0])] == pytest.approx([0, 3])


@pytest.mark.parametrize(
    ("size", "law"),
    [
        (
            {"distribution": "lognormal", "sigma": 1.2},
            stats.lognorm(1.2, scale=50 / math.exp(0.72)),
        ),
        ({"distribution": "pareto", "shape": 2.5}, stats.pareto(2.5, scale=30)),
        ({"distribution": "normal", "sigma": 30}, stats.norm(50, 30)),
        ({"distribution": "negative_binomial", "dispersion": 11}, stats.nbinom(5, 1 / 11)),
    ],
)
def test_sizes_follow_their_distributions(size, law):
    arm = {"rate": 0.5, "size": size | {"mean": 50}}
    world = world_of({"model": {"family": "gaussian", "sigma": 1}, "arms": [arm, arm]})
    values = fixed_play(world, [0])[1]
    orders, points = values[values != 0], law.ppf([0.1, 0.5, 0.9])
    assert world.means()[0] == pytest.approx(law.mean() / 2)
    assert len(orders) == pytest.approx(5000, abs=150)
    assert (orders[:, None] <= points).mean(axis=0) == pytest.approx(law.cdf(points), abs=0.02)


def test_subjects_return_and_one_may_be_heavy():
    subjects = Subjects.model_validate(
        {"returning": 0.25, "variation": 0.5, "heavy": {"share": 0.2}}
    )
    visits = list(islice(subjects.visitors(np.random.default_rng(0)), 10_000))
    factors = {visit.subject: visit.factor for visit in visits}
    assert len(set(visits)) == len(factors) == pytest.approx(10_000 * 0.8 * 0.75, rel=0.03)
    assert visits.count(Visitor("heavy", 0)) == pytest.approx(2000, rel=0.06)
    assert stats.describe(list(factors.values()))[2:4] == pytest.approx((1, 0.25), rel=0.06)


def test_batched_rewards_arrive_together():
    known = {}

    class Watcher:
        def choose(self, bandit, challenger, excluded):
            known[bandit.round] = bandit.observations
            return [0], None

    simulate(COINS, [OwnPolicy("watcher", lambda seed: Watcher())], rounds=100, batch=30)
    assert known == {rounds: rounds // 30 * 30 for rounds in range(30, 100)}


@pytest.mark.parametrize("model", [STICKY, {"family": "bernoulli"}, {"family": "exponential"}])
def test_under_minimize_every_policy_prefers_the_cheap_arm(model):
    found = simulate(COINS | {"model": model, "goal": "minimize"}, rounds=600)
    assert found.means == pytest.approx([0.2, 0.8])
    assert found.lower_bound_constant > 0
    for result in found.results:
        assert result.regret_mean == pytest.approx(0.6 * result.plays[1])
        assert result.plays[0] > 400 or result.policy == "uniform"


def test_verdicts_count_a_run_once_it_has_been_so():
    runs = [
        [Seen(10, "clear", True, 0.3), Seen(20, "open", False), Seen(30, "open", False)],
        [Seen(10, "close", False), Seen(20, "close", False, 0.9), Seen(30, "clear", False)],
        [Seen(10, "open", False), Seen(20, "open", False), Seen(30, "close", False)],
        [Seen(10, "open", False), Seen(20, "open", False), Seen(30, "open", False)],
    ]
    found = summarise_verdicts(runs)
    assert (found.clear, found.close, found.wrong) == (0.5, 0.75, 0.25)
    assert found.loss_at_close == pytest.approx(0.1)
    assert (found.median_rounds_to_clear, found.median_rounds_to_close) == (30, 10)


SIZE = {"size": {"distribution": "lognormal", "mean": 5, "sigma": 1}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"base_rate": {"level": 2}}, "arms/1: this family's means run from 0 to 1, and its"),
        ({"base_rate": {"level": 1, "trend": -0.5}}, "base_rate: it is -3.5 in period 9"),
        ({"base_rate": {"level": 1}, "model": STICKY}, "a Markov chain does not allow"),
        ({"slot_weights": [1, 0.5]}, "slot_weights: give one weight for each of the 1 plays"),
        ({"arms": [SIZE, SIZE]}, "arms/0: a size needs a family without states"),
        ({"arms": [SIZE, SIZE], "model": {"family": "poisson"}}, "arms/0: a Poisson size is"),
        ({"arms": [{"mean": 0.1, "rate": 0.5}] * 2}, "arms/0: a rate needs a size"),
        ({"subjects": {"groups": [{"share": 0.6}] * 2}}, "subjects: the shares of the groups"),
        ({"subjects": {"groups": [{"share": 1, "factor": [1]}]}}, "one for each of 2 arms"),
        ({"subjects": {"groups": [{"share": 1, "factor": [1, 2]}]}}, "take this one to 1.6"),
        ({"subjects": {"groups": [{"share": 1, "exclude": [0, 1]}]}}, "leave at least 1 to play"),
        ({"stop_at": "clear"}, "say how often with --looks"),
        ({"batch": 0}, "batch: Input should be greater than or equal to 1"),
    ],
)
def test_fields_that_do_not_fit_together_are_refused(change, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        simulate(COINS | change)


def test_the_verdict_is_read_as_a_run_goes_and_leaves_the_decisions_alone(tmp_path):
    found = simulate(COINS, ["uniform", "thompson"], rounds=1000, runs=3, looks=10)
    verdicts = found["uniform"].verdicts
    assert [point.round for point in verdicts.curve] == list(range(100, 1001, 100))
    assert (verdicts.clear, verdicts.wrong) == (1, 0)
    assert verdicts.median_rounds_to_clear <= 300
    unwatched = simulate(COINS, ["thompson"], rounds=1000, runs=3)["thompson"]
    assert (unwatched.regrets, unwatched.verdicts) == (found["thompson"].regrets, None)
    found.plot(tmp_path / "plot.svg")
    assert "clear verdict" in (tmp_path / "plot.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("change", "leaders", "is_right"),
    [
        ({}, [1], True),
        ({}, [0], False),
        ({"goal": "minimize"}, [0], True),
        ({"arms": [{"mean": 0.5}] * 2}, [0], False),
    ],
)
def test_leaders_are_right_only_if_strictly_the_best(change, leaders, is_right):
    assert world_of(COINS | change).are_best(leaders) == is_right
