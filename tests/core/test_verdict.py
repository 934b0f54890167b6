"""The verdict on traffic that misleads plain means, and on traffic that does not."""

from dataclasses import replace
from itertools import takewhile

import numpy as np
import pytest

from benchmarks.verdicts import races
from benchmarks.verdicts.__main__ import POWER
from benchmarks.verdicts.false_clear import KINDS, can_run, false_winners
from benchmarks.verdicts.running import looks
from benchmarks.verdicts.traffic import clicks
from service.core.analysis.sums import Setting
from service.core.assessment import ranking, stand_ins
from service.core.families.iid import Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.core.observation import NO_STATE
from service.core.policies.weighted import Fixed
from tests.support import chains
from tests.support.verdicts import AMOUNT, COIN, POLICIES, Run, names

STICKY = Model(MarkovFamily(chains.two_states(0.3, 0.3), [0, 1]), (0.0, 1.0))
DRAWS = {
    "bernoulli": (COIN, lambda random, mean: random.random() < mean / 10),
    "gaussian": (Model(Gaussian(2)), lambda random, mean: random.normal(mean, 2)),
    "gaussian without sigma": (Model(None), lambda random, mean: random.normal(mean, 2)),
    "poisson": (Model(Poisson()), lambda random, mean: random.poisson(mean)),
    "exponential": (Model(Exponential()), lambda random, mean: random.exponential(mean)),
    "amount": (AMOUNT, lambda random, mean: (random.random() < 0.5) * random.gamma(2, mean)),
}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("family", DRAWS)
def test_the_better_arm_wins_though_it_was_played_in_the_worse_periods(family, sign):
    model, draw = DRAWS[family]
    run, means = Run(model if sign > 0 else model.minimizing()), (3, 2)[::sign]
    for scale, share in ((1, 0.85), (2.5, 0.15)):
        shares = (share, 1 - share)[::sign]
        # A period shifts rewards of either sign, and scales the others.
        now = [
            scale * mean if "gauss" not in family else mean + (scale - 1.75) * 3 for mean in means
        ]
        run.split(1500, lambda arm, now=now: draw(run.random, now[arm]), shares)
    assessment = run.assess()
    estimates = assessment.estimates
    assert estimates.sums.arms.means[0] < estimates.sums.arms.means[1]
    assert (assessment.leaders, assessment.verdict.state) == ([0], "clear")
    assert names(assessment) == ["base-rate-moves"]
    assert assessment.probabilities[0] > 0.99
    assert stand_ins(run.bandit) == ranking(run.bandit) == [0, 1]
    for (low, high), mean in zip(estimates.adjusted_intervals(), means, strict=True):
        assert (
            low
            < sign * mean * (1 if "gauss" in family else 0.175 if model is COIN else 1.75)
            < high
        )


@pytest.mark.parametrize("policy", POLICIES)
def test_a_step_in_the_base_rate_is_named_and_makes_no_winner(policy):
    run = Run(policy=policy)
    run.play(5000, run.clicks(0.03, 0.03), 100)
    for _ in range(5):
        assert not run.play(1000, run.clicks(0.09, 0.09), 100).assess().is_clear
    assert "base-rate-moves" in names(run.assess())


@pytest.mark.parametrize("switch", [1000, 1010, 1024])
def test_arms_that_never_met_have_no_winner_even_if_one_period_holds_both(switch):
    run = Run(Model(Gaussian(1)))
    run.split(switch, lambda arm: run.random.normal(0), (1, 0))
    run.split(1000, lambda arm: run.random.normal(10), (0, 1))
    assert not run.assess().is_clear


def test_arms_that_only_take_turns_in_blocks_are_not_compared_and_the_verdict_says_so():
    run = Run()
    for turn in range(8):
        run.split(1024, run.clicks(0.2, 0.26), (turn % 2, 1 - turn % 2))
    verdict = run.assess().verdict
    assert (verdict.state, "No decisions at the same time" in verdict.text) == ("open", True)


@pytest.mark.slow
def test_a_worse_arm_that_is_added_as_the_base_rate_doubles_does_not_lead():
    leaders = []
    for seed in range(5):
        run = Run(arms=1, policy="default", seed=seed)
        run.play(3000, run.clicks(0.2), 1000).bandit.add_arms(1)
        assessment = run.play(3000, run.clicks(0.4, 0.32), 1000).assess()
        assert assessment.estimates.sums.arms.means.argmax() == 1
        leaders += assessment.leaders
    assert leaders == [0] * 5


def test_an_arm_dropped_early_loses_to_one_added_late_through_an_arm_that_met_both():
    run = Run()
    run.split(1000, run.clicks(0.1, 0.3))
    run.bandit.add_arms(1)
    assessment = run.split(1000, run.clicks(0.1, 0.3, 0.5), (0, 0.5, 0.5)).assess()
    assert (assessment.leaders, assessment.verdict.state) == ([2], "clear")


@pytest.mark.parametrize(
    ("rates", "rounds", "state"),
    [((0.2, 0.8), 600, "clear"), ((0.5, 0.5), 100, "open"), ((0.9, 0.9), 4000, "close")],
)
def test_the_three_states_under_the_default_policy(rates, rounds, state):
    run = Run(policy="default")
    assessment = run.play(rounds, run.clicks(*rates), 10).assess()
    assert (assessment.verdict.state, assessment.findings) == (state, [])
    assert assessment.probabilities.sum() == pytest.approx(1)


def test_ten_rewards_that_never_varied_are_no_verdict():
    run = Run(Model(None))
    for round_ in range(20):
        run.bandit.reward(run.bandit.serve([round_ % 2]), value=(0.999, 0.98)[round_ % 2])
    assert run.assess().state == "open"


@pytest.mark.parametrize("model", [COIN, Model(None, (0.0, 1.0))])
@pytest.mark.parametrize(("advantage", "is_clear"), [(0, False), (0.3, True)])
def test_an_arm_that_is_excluded_for_those_who_convert_less_gains_nothing(
    model, advantage, is_clear
):
    run = Run(model)
    run.bandit.set_policy(Fixed())
    for _ in range(8000):
        is_poor = run.random.random() < 0.4
        decision = run.bandit.decide(frozenset([0] * is_poor))
        rate = (0.05 if is_poor else 0.5) + advantage * decision.arms[0]
        run.bandit.reward(decision, value=run.random.random() < rate)
    assessment = run.assess()
    low, high = assessment.versus(0)[1].interval
    assert (assessment.is_clear, low < advantage < high) == (is_clear, True)


def test_a_starved_verdict_offers_top_two_and_an_even_split_says_how_long():
    run = Run()
    run.split(1000, run.clicks(0.22, 0.2))
    even = run.assess(Setting(tolerance=0.001))
    assert (even.state, "top_two" in even.verdict.text) == ("open", False)
    starved = run.split(3000, run.clicks(0.22, 0.2), (0.99, 0.01)).assess(Setting(tolerance=0.001))
    assert "“top_two”" in starved.verdict.text
    assert starved.remaining is None or starved.remaining > 5 * even.remaining


@pytest.mark.slow
def test_a_verdict_has_come_by_the_forecast_in_most_experiments():
    in_time = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        traffic = clicks(random, np.outer(random.normal(0.3, 0.02, 3), np.ones(40_000)))
        run = looks(traffic, "fixed", random, 500, 500)
        if (first := next(run)).remaining:
            due = takewhile(
                lambda later, first=first: later.sums.round <= 1000 + first.remaining, run
            )
            in_time.append(any(later.state != "open" for later in due))
    assert len(in_time) > 30
    assert 0.65 < np.mean(in_time) < 0.97


def test_markov_arms_are_clear_once_their_intervals_part():
    for model in (STICKY, Model(None, (0.0, 1.0))):
        run = Run(model)
        members = STICKY.family.nearest_members(np.array([0.3, 0.6]))
        paths = [iter(path) for path in chains.walks(members, 3000, run.random)]
        assert run.split(40, lambda arm, paths=paths: next(paths[arm])).assess().contenders
        assessment = run.split(2900, lambda arm, paths=paths: next(paths[arm])).assess()
        assert (assessment.leaders, assessment.verdict.state) == ([1], "clear")


def test_several_leaders_are_clear_only_when_each_beats_every_rival():
    for rates, state in (((0.6, 0.6, 0.3, 0.3), "clear"), ((0.6, 0.3, 0.3, 0.1), "open")):
        run = Run(arms=4, plays=2)
        for _ in range(1000):
            decision = run.bandit.serve(run.random.permutation(4)[:2].tolist())
            for arm in decision.arms:
                run.bandit.reward(decision, arm, float(run.random.random() < rates[arm]))
        assessment = run.assess()
        assert assessment.is_clear == (state == "clear")
        assert assessment.probabilities.sum() == pytest.approx(2)


def in_slots(slots, orders, rounds=3000):
    run = Run(replace(COIN, slots=slots), arms=3, plays=2)
    for round_ in range(rounds):
        decision = run.bandit.serve(orders[round_ % len(orders)])
        for arm, seen in zip(decision.arms, (1, 0.4), strict=True):
            run.bandit.reward(
                decision, arm, float(run.random.random() < (0.3, 0.5, 0.6)[arm] * seen)
            )
    return run.assess()


def test_a_wrong_order_that_never_changes_does_not_look_right():
    assessment = in_slots("learn", [[0, 1], [0, 2]])
    first, second, _ = assessment.estimates.adjusted_intervals()
    assert assessment.verdict.state == "open"
    assert first[0] < 0.3 < first[1]
    assert second[0] < 0.5 < second[1]


@pytest.mark.parametrize(
    ("slots", "orders"), [((1, 0.4), [[0, 1], [0, 2]]), ("learn", [[0, 1], [0, 2], [2, 1]])]
)
def test_arms_are_compared_as_if_in_the_first_slot(slots, orders):
    assessment = in_slots(slots, orders)
    assert (assessment.leaders, assessment.verdict.state) == ([2, 1], "clear")
    assert assessment.estimates.adjusted == pytest.approx([0.3, 0.5, 0.6], abs=0.07)
    assert assessment.estimates.slot_weights == pytest.approx([1, 0.4], abs=0.06)


def test_with_forgetting_the_verdict_follows_the_present():
    run = Run(half_life=500)
    assert run.split(3000, run.clicks(0.5, 0.2)).assess().leaders == [0]
    assessment = run.split(3000, run.clicks(0.2, 0.5)).assess()
    assert (assessment.leaders, assessment.verdict.state) == ([1], "clear")


def test_history_alone_can_be_clear_even_if_it_is_sorted():
    run = Run()
    for arm, successes in enumerate((100, 200)):
        previous = NO_STATE
        for state in [1] * successes + [0] * (1000 - successes):
            run.bandit.remember(arm, state, float(state), previous)
            previous = state
    assessment = run.assess()
    assert (assessment.leaders, assessment.verdict.state, names(assessment)) == ([1], "clear", [])


def test_an_arm_without_observations_does_not_lead_or_let_the_verdict_close():
    for model in (COIN, COIN.minimizing()):
        run = Run(model, arms=3)
        assessment = run.split(2000, lambda arm: 1, (0, 0.5, 0.5)).assess()
        assert (assessment.order[-1], assessment.verdict.state) == (0, "open")


@pytest.mark.parametrize("half_life", [None, 3])
@pytest.mark.parametrize("slots", [None, "learn"])
@pytest.mark.parametrize("family", DRAWS)
def test_little_constant_or_forgotten_evidence_gives_finite_figures(family, slots, half_life):
    model = replace(DRAWS[family][0], slots=slots)
    run = Run(model, arms=3, plays=2 if slots else 1, half_life=half_life)
    for rounds, value in ((0, 0), (1, 0), (3, 0), (40, 1), (0, 1)):
        for _ in range(rounds):
            decision = run.bandit.serve([0, 1][: run.bandit.plays])
            run.bandit.reward(decision, 0, value)
        run.bandit.round += 10**6 * (value and not rounds)
        assessment = run.assess(Setting(frozen=[0, 1, 2] if rounds == 3 else ()))
        estimates = assessment.estimates
        assert assessment.verdict.state == "open"
        assert assessment.probabilities.sum() == pytest.approx(run.bandit.plays)
        assert np.isfinite([*estimates.adjusted, assessment.expected_loss or 0]).all()
        assert estimates.plain_intervals()[2] is estimates.adjusted_intervals()[2] is None


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["thompson", "round_robin_klucb"])
def test_a_short_run_of_the_benchmark_finds_few_false_winners_where_plain_intervals_find_many(
    policy,
):
    kinds = [kind for kind in KINDS if can_run(policy, kind)]
    runs = [false_winners(policy, kind, seed, 20_000) for kind in kinds for seed in range(2)]
    ours, plain = np.mean(runs, axis=0)
    assert ours <= 0.05 < 0.2 < plain


@pytest.mark.slow
@pytest.mark.parametrize("name", POWER)
def test_a_short_run_of_the_benchmark_finds_the_true_winners(name):
    assert (
        sum(races.run(POWER[name], "fixed", seed, "clear", 800).loss == 0 for seed in range(8)) >= 6
    )


def test_a_better_arm_that_was_retired_early_does_not_blur_the_means_of_the_rest():
    run = Run(arms=3).play(300, lambda arm: arm == 2, 300, (1 / 3,) * 3)
    run.bandit.set_active([2], False)
    run.split(20_000, run.clicks(0.2, 0.3), (0.5, 0.5))
    low, high = run.assess().estimates.adjusted_intervals()[1]
    standard_error = (0.3 * 0.7 / 10_000) ** 0.5
    assert low < 0.3 < high < low + 10 * standard_error
