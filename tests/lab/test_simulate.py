import json
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

from markov_bandit import (
    KLUCB,
    BadInput,
    Bernoulli,
    Model,
    OwnPolicy,
    Thompson,
    simulate,
)
from service.core.policies.base import Policy, Slate
from service.lab.simulation.baselines import UCB1, BetaThompson
from service.lab.simulation.scenario import SCENARIOS
from tests.support.evidence import having_seen

pytestmark = pytest.mark.slow

COINS = {"model": {"family": "bernoulli"}, "arms": [{"mean": 0.2}, {"mean": 0.8}], "rounds": 50}
STATES = [{"name": "bad", "reward": 0}, {"name": "good", "reward": 1}]
LEARNED = {"family": "markov", "states": STATES}
STICKY = LEARNED | {"transitions": [[0.9, 0.1], [0.1, 0.9]]}
GAUSSIAN = {"family": "gaussian", "sigma": 2}


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_built_in_scenario_runs_with_its_baselines(name):
    labels = [result.label for result in simulate(name, runs=1, rounds=40, baselines=True).results]
    assert {"thompson", "uniform"} <= set(labels)
    assert ("beta_thompson" in labels) == (name not in ("revenue", "returning"))


@pytest.mark.parametrize(
    ("name", "published", "digits"),
    [
        ("komiyama-1", 7.40, 2),
        ("komiyama-2", 42.26, 2),
        ("garivier-cappe", 17.45, 2),
        ("moulos", 24.579319, 6),
    ],
)
def test_the_lower_bound_constants_of_the_published_scenarios(name, published, digits):
    constant = simulate(name, ["uniform"], runs=1, rounds=1).lower_bound_constant
    assert round(constant, digits) == published


def test_there_is_no_constant_for_restless_arms_or_chains_outside_the_family():
    assert simulate(COINS, ["uniform"], restless=True).lower_bound_constant is None
    assert "lower_bound_constant" not in simulate("mixed-stickiness", rounds=9, runs=1).to_json()


@pytest.mark.parametrize(
    ("model", "arm", "mean"),
    [
        (STICKY, {"mean": 0.3}, 0.3),
        (STICKY, {"theta": 0}, 0.5),
        (STICKY, {"transitions": [[0.8, 0.2], [0.6, 0.4]]}, 0.25),
        ({"family": "bernoulli"}, {"theta": math.log(3)}, 0.75),
        ({"family": "bernoulli"}, {"mean": 1}, 1),
        (GAUSSIAN, {"theta": -1}, -4),
        ({"family": "poisson"}, {"theta": 1}, math.e),
        ({"family": "exponential"}, {"theta": -0.5}, 2),
    ],
)
def test_each_way_to_give_an_arm(model, arm, mean):
    simulation = simulate({"model": model, "arms": [arm, arm]}, runs=1, rounds=20)
    assert simulation.means == pytest.approx([mean, mean])
    assert {result.regret_mean for result in simulation.results} == {0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"round": 5}, "round: no such field"),
        ({"plays": 3}, "plays: must be at most the number of arms, 2"),
        ({"arms": [{"mean": 0.5}, {"mean": 1.5}]}, "arms/1: this family's means run from 0 to 1"),
        ({"arms": [{"mean": 0.5}, {"mean": "x"}]}, "arms/1/mean: Input should be a valid number"),
        ({"arms": [{"mean": 0.5, "theta": 1}, {}]}, "arms/0: give exactly one of"),
        ({"arms": [{"transitions": [[1]]}] * 2}, "arms/0: transitions must be 2 rows"),
        ({"model": {"family": "gaussian"}}, "arms/0: this model learns the spread"),
        ({"model": LEARNED}, "arms/0: a mean or theta needs the model's transitions"),
        (
            {"model": LEARNED | {"transitions": [[1, 0], [0, 1]]}},
            "model: transitions are reducible",
        ),
        ({"model": GAUSSIAN, "policies": ["ucb1"]}, "policy ucb1: needs rewards with states"),
        ({"policies": [["thompson"]]}, "policies/0: a policy is a name such as"),
        ({"policies": ["greedy"]}, "no policy has the name 'greedy'; choose from"),
        ({"policies": [{"name": "ucb1", "seed": 1}]}, "policy ucb1: seed: no such field"),
        ({"policies": [{"name": "klucb", "learn_dynamics": True}]}, "policy klucb: needs trans"),
        ({"policies": [{"name": "round_robin_klucb", "delta": 0.6}]}, "below 1/K"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_file_place_and_cause(tmp_path, change, message):
    path = tmp_path / "mine.json"
    path.write_text(json.dumps(COINS | change))
    with pytest.raises(BadInput, match=f"mine.json: .*{re.escape(message)}"):
        simulate(path)


@pytest.mark.parametrize(
    "option", [{"runs": 0}, {"rounds": 0}, {"seed": -1}, {"delay": -1}, {"loss": math.nan}]
)
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(BadInput, match=next(iter(option))):
        simulate(COINS, **option)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same_result(tmp_path, encoding):
    path = tmp_path / "mine.json"
    path.write_text(json.dumps(COINS, indent=2), encoding=encoding, newline="\r\n")
    assert simulate(path, ["ucb1"]).results == simulate(COINS, ["ucb1"]).results


def test_labels_tell_policies_of_one_name_apart():
    policies = ["klucb", "klucb", '{"name": "klucb", "loglog_weight": 0}', KLUCB(0)]
    policies.append({"name": "thompson", "learn_dynamics": True, "label": "mine"})
    simulation = simulate(COINS, policies, runs=2)
    labels = ["klucb", "klucb #2", "klucb (loglog_weight=0)", "KLUCB", "mine"]
    assert [result.label for result in simulation.results] == labels
    assert simulation["KLUCB"].regrets == simulation["klucb (loglog_weight=0)"].regrets


def test_learning_the_dynamics_leaves_out_the_policies_that_cannot():
    results = simulate("sticky-0.05", learn_dynamics=True, runs=1, rounds=20).results
    assert [result.policy for result in results] == ["thompson", "beta_thompson", "ucb1", "uniform"]


@pytest.mark.parametrize("answer", [([0, 0], None), ([0, 5], None), ([-1, 0], None), [0, 1], None])
def test_an_own_policy_that_breaks_the_protocol_is_stopped(answer):
    class Broken:
        def choose(self, bandit, challenger, excluded):
            return answer

    with pytest.raises(BadInput, match="policy broken: the policy chose"):
        simulate(COINS | {"plays": 2}, [OwnPolicy("broken", lambda seed: Broken())])


def test_the_example_of_an_own_policy_learns():
    example = Path(__file__).parents[2] / "examples" / "own_policy.py"
    command = [sys.executable, example, "--runs", "3", "--rounds", "1000"]
    lines = subprocess.check_output(command, text=True).splitlines()
    regret = {line.split()[0]: float(line.split()[1]) for line in lines}
    assert regret["epsilon-greedy"] < regret["uniform"] / 2


def test_beta_thompson_plays_an_arm_as_often_as_it_is_likely_the_best():
    bandit = having_seen(Model(Bernoulli(), (0.0, 1.0)), [[0], [1]])
    bandit.set_policy(BetaThompson())
    # A Beta(2, 1) draw exceeds a Beta(1, 2) draw five times in six.
    assert sum(bandit.decide().arms[0] for _ in range(3000)) == pytest.approx(2500, abs=70)


@pytest.mark.parametrize(("failures", "chosen"), [(3, 1), (7, 0)])
def test_ucb1_scales_its_bonus_to_the_rewards(failures, chosen):
    # 1 + √(2·ln t/100) is 1.3, and √(2·ln t/n) is 1.75 for n = 3 and 1.16 for n = 7.
    bandit = having_seen(Model(None, (10.0, 50.0)), [[1] * 100, [0] * failures])
    bandit.set_policy(UCB1())
    assert bandit.decide().arms == [chosen]


def test_an_own_slate_policy_runs_with_its_statistics_and_is_checked_too():
    class Repeats(Policy):
        def select(self, request):
            return Slate([0, 0])

    found = simulate(COINS, [OwnPolicy("mine", Thompson), "thompson"], runs=2, rounds=300)
    assert found["mine"].regrets == found["thompson"].regrets
    with pytest.raises(BadInput, match="`select` a Slate, with 2 different"):
        simulate(COINS | {"plays": 2}, [Repeats()])
