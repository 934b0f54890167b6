import re

import pytest

from markov_bandit import BadInput, OwnPolicy, simulate
from service.lab.simulation.scenario import read_document

pytestmark = pytest.mark.slow

COINS = {"model": {"family": "bernoulli"}, "arms": [{"mean": 0.2}, {"mean": 0.8}], "runs": 1}
WINDOW = {"reward_window": {"seconds": 10, "value": 0}}


class First:
    """Plays the first arm, and notes how many rewards were learned at each choice."""

    def __init__(self):
        self.known = {}

    def choose(self, bandit, challenger, excluded):
        self.bandit, self.known[bandit.round] = bandit, bandit.observations
        return [0], None


def watched(scenario, **options):
    policy = First()
    (result,) = simulate(
        COINS | scenario, [OwnPolicy("first", lambda seed: policy)], **options
    ).results
    return policy, result


@pytest.mark.parametrize(
    ("scenario", "options"),
    [
        ("moulos", {"delay": 2, "jitter": 4, "loss": 0.1}),
        ("komiyama-1", {"half_life": 50}),
        (COINS | {"model": {"family": "exponential"}, "goal": "minimize"}, {"batch": 7}),
    ],
)
def test_a_whole_experiment_decides_as_the_fast_path_does(scenario, options):
    bare, policies = read_document(scenario), ["round_robin_klucb", "klucb", "uniform"]
    fast, whole = (
        simulate(each, policies, runs=1, rounds=150, **options).results
        for each in (bare, bare | {"subjects": {}})
    )
    assert fast == whole


def test_rewards_are_learned_when_their_window_closes_on_the_simulated_clock():
    policy, _ = watched(WINDOW | {"seconds_per_round": 0.3}, rounds=100)
    # Decision 100 is made at 30 s, when the windows of those made before 20 s have closed.
    assert policy.known[99] == 66


@pytest.mark.parametrize(("delay", "mean"), [(5, 0.2), (15, 0)])
def test_a_reward_that_misses_its_window_counts_as_the_default(delay, mean):
    policy, _ = watched(WINDOW, rounds=500, delay=delay)
    assert policy.bandit.arms[0].evidence.lifetime.mean == pytest.approx(mean, abs=0.05)


def test_a_holdout_takes_its_share_and_follows_the_seed():
    holdout = {"holdout": {"share": 0.3, "arms": ["1"]}}
    plays = [watched(holdout, rounds=600, seed=seed)[1].plays[1] for seed in (0, 0, 1)]
    assert plays[0] == plays[1] != plays[2]
    assert plays[0] == pytest.approx(180, abs=35)


def test_a_subject_is_one_unit_that_earns_the_sum_of_its_events():
    arm = {"size": {"distribution": "constant", "mean": 5}}
    shop = {
        "model": {"family": "amount"},
        "arms": [arm, arm],
        "unit": "subject",
        "reward_window": {"seconds": 9.5, "value": 0},
        "subjects": {"heavy": {"share": 0.5, "factor": 1}},
    }
    policy, result = watched(shop, rounds=1000)
    total = sum(arm.evidence.lifetime.total for arm in policy.bandit.arms)
    # 500 others, and the heavy subject once: what it spends after its window is not learned.
    assert policy.bandit.round == pytest.approx(500 + 1, abs=45)
    assert result.earned_mean == 5000
    assert total == pytest.approx(5 * policy.bandit.round, abs=5 * 15)


def test_the_verdict_comes_from_the_experiments_own_report():
    scenario = COINS | WINDOW | {"unit": "subject", "min_share": 0.5, "looks": 3}
    (result,) = simulate(scenario, ["thompson"], rounds=600).results
    assert (result.verdicts.clear, result.verdicts.wrong) == (1, 0)
    assert result.plays[0] == pytest.approx(300, abs=40)


def test_shares_bind_a_bare_policy_too():
    (result,) = simulate(COINS | {"max_share": 0.7}, ["klucb"], rounds=1000).results
    assert result.plays[1] == pytest.approx(700, abs=45)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"unit": "subject"}, "unit: the `unit` subject needs a `reward_window`"),
        ({"unit": "visitor"}, "unit: Input should be 'decision' or 'subject'"),
        ({"holdout": {"share": 0.1, "arms": ["x"]}}, "holdout/arms/0: 'x' is not among"),
        ({"min_share": 0.6}, "min_share: not every arm can get that much"),
        ({"slots": "learn"}, "slots: `slots` needs `plays` above 1"),
        ({"plays": 2, "slots": "learn", "policies": ["klucb"]}, "does not allow for `slots`"),
        ({"policies": ["load_aware"]}, "needs a `goal` of minimize"),
        ({"metrics": {"cost": {}}}, "arms/0/metrics: 'cost' is missing, and a metric reads it"),
        ({"arms": [{"mean": 1, "metrics": {"cost": {}}}] * 2}, "'cost' is in no metric"),
        ({"policies": [{"name": "fixed", "weights": {"a": 1}}]}, "'a' is not among `arms`"),
        ({"segments": ["country"]}, "say how often with --looks"),
        ({"tolerance": 2}, "tolerance: Input should be less than 1"),
    ],
)
def test_what_the_service_would_refuse_is_refused_in_its_words(change, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        simulate(COINS | change)


@pytest.mark.parametrize("whole", [{}, WINDOW])
def test_fixed_keeps_to_its_weights(whole):
    policy = {"name": "fixed", "weights": {"0": 3, "1": 1}}
    (result,) = simulate(COINS | whole, [policy], rounds=800).results
    assert result.plays[0] == pytest.approx(600, abs=40)


@pytest.mark.parametrize("whole", [{}, WINDOW])
def test_a_wider_tolerance_stops_sooner(whole):
    alike = COINS | whole | {"arms": [{"mean": 0.5}] * 4, "rounds": 1500, "looks": 3}
    closed = [simulate(alike, ["fixed"], tolerance=t)["fixed"].verdicts.close for t in (1e-4, 0.3)]
    assert closed == [0, 1]


@pytest.mark.parametrize(
    "launch",
    [
        {"traffic": 0.3},
        {
            "audience": {"app": [True]},
            "subjects": {"groups": [{"share": 0.3, "context": {"app": True}}]},
        },
    ],
)
def test_whoever_is_not_enrolled_gets_the_control(launch):
    policy, result = watched(launch | {"control": "1"}, rounds=600)
    assert policy.bandit.round == pytest.approx(180, abs=35)
    assert result.plays[1] == pytest.approx(420, abs=35)


def with_metric(name, *values):
    return [
        arm | {"metrics": {name: value}} for arm, value in zip(COINS["arms"], values, strict=True)
    ]


@pytest.mark.parametrize("unit", [{}, WINDOW | {"unit": "subject"}])
def test_a_guardrail_retires_the_arm_that_earns_the_most_and_harms(unit):
    errors = {"family": "bernoulli", "goal": "minimize", "guardrail": 0.2}
    arms = with_metric("errors", {"rate": 0.05}, {"rate": 0.5})
    scenario = COINS | unit | {"metrics": {"errors": errors}, "arms": arms, "looks": 2}
    (result,) = simulate(scenario, ["fixed"], rounds=1000).results
    (retired,) = result.retired
    assert (retired.arm, retired.share, retired.median_plays) == (1, 1, result.plays[1])
    assert result.plays[1] < 300
    assert result.metrics["errors"] == pytest.approx(0.05 + 0.45 * result.plays[1] / 1000, abs=0.03)
    assert result.verdicts.wrong == 0


@pytest.mark.parametrize(("terms", "spent"), [({"budget": 2}, 2), ({"price": 1}, 1)])
def test_a_budget_is_spent_and_a_high_price_buys_the_cheap_arm(terms, spent):
    costs = ({"size": {"distribution": "constant", "mean": cost}} for cost in (1, 5))
    scenario = {
        "metrics": {"cost": {"goal": "minimize"} | terms},
        "arms": with_metric("cost", *costs),
    }
    result = simulate(COINS | scenario, rounds=1200)["thompson"]
    assert result.metrics["cost"] == pytest.approx(spent, abs=0.2)


@pytest.mark.parametrize(("factor", "differ"), [(1, 0), ([4, 0.25], 1)])
def test_a_segment_differs_only_if_it_prefers_another_arm(factor, differ):
    groups = [{"share": 0.5, "factor": factor, "context": {"country": "NO"}}]
    scenario = COINS | {"segments": ["country"], "subjects": {"groups": groups}, "looks": 2}
    assert simulate(scenario, ["fixed"], rounds=1000)["fixed"].segments_differ == differ


def test_a_covariate_brings_the_verdict_sooner():
    arms = [{"size": {"distribution": "normal", "mean": mean, "sigma": 0.2}} for mean in (1, 1.1)]
    shop = {"model": {"family": "gaussian"}, "arms": arms, "subjects": {"variation": 1}, "runs": 1}
    clear = [
        simulate(shop | more, ["fixed"], rounds=1200, looks=2)["fixed"].verdicts.clear
        for more in ({}, {"covariate": "spent_before"})
    ]
    assert clear == [0, 1]
