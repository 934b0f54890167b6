"""What the checks say of faulty traffic, and whether they keep the verdict open."""

from heapq import heappop, heappush

import numpy as np
import pytest

from service.core.analysis.sums import Setting
from service.core.families.iid import Exponential, Gaussian, Poisson
from service.core.model import Model
from service.core.observation import Arrival, Observation
from service.core.statistics.subjects import Returns
from tests.support.verdicts import AMOUNT, COIN, POLICIES, Run, names

OVERDISPERSED = {
    "sigma too small": (Gaussian(1), 100, lambda random: random.normal(100, 30)),
    "lumpy counts": (Poisson(), 10, lambda random: 100 * (random.random() < 0.1)),
    "long-tailed counts": (Poisson(), 50, lambda random: random.negative_binomial(0.3, 0.3 / 50.3)),
    "long-tailed times": (Exponential(), 1, lambda random: random.gamma(0.15, 1 / 0.15)),
}


def text_of(assessment, name):
    (text,) = (finding.text for finding in assessment.findings if finding.name == name)
    return text


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("kind", OVERDISPERSED)
def test_rewards_that_vary_more_than_their_family_widen_intervals(kind, policy):
    family, mean, draw = OVERDISPERSED[kind]
    run = Run(Model(family), policy=policy)
    for _ in range(6):
        assessment = run.play(100, lambda arm: draw(run.random), 10).assess()
        assert not assessment.is_clear
    assert "overdispersed" in names(assessment)
    assert all(low < mean < high for low, high in assessment.estimates.plain_intervals())


def test_overdispersed_arms_can_still_have_a_clear_winner():
    run = Run(Model(Gaussian(1)))
    assessment = run.split(1000, lambda arm: run.random.normal(100 + 12 * arm, 30)).assess()
    assert (assessment.verdict.state, names(assessment)) == ("clear", ["overdispersed"])


@pytest.mark.parametrize(
    ("model", "policy"),
    [(Model(Gaussian(1)), "default"), (Model(None), "thompson"), (COIN, "default")],
)
def test_streaks_are_named_and_make_no_winner(model, policy):
    run = Run(model, policy=policy)
    levels = run.random.normal(size=2)

    def value_of(arm):
        levels[arm] = 0.95 * levels[arm] + run.random.normal(0, (1 - 0.95**2) ** 0.5)
        return levels[arm] > 0 if model is COIN else levels[arm]

    for _ in range(8):
        assessment = run.play(100, value_of, 10).assess()
        assert not assessment.is_clear
    assert names(assessment) == ["streaks"]


@pytest.mark.parametrize("model", [AMOUNT, Model(None), Model(Gaussian(10)), Model(Poisson())])
@pytest.mark.parametrize("copies", [1, 2])
def test_a_huge_order_on_the_worse_arm_is_named_and_does_not_win(model, copies):
    run = Run(model)
    run.split(1000, lambda arm: run.random.poisson((52, 48)[arm]))
    run.split(copies, lambda arm: 40_000, (0, 1))
    assessment = run.split(200, lambda arm: run.random.poisson((52, 48)[arm])).assess()
    assert assessment.verdict.state == "open"
    assert ("overdispersed" in names(assessment)) == (model.family is not None)
    text = text_of(assessment, "outlier")
    assert "40,000" in text
    assert "with a cap" in text
    assert f"(round {1000 + copies})" in text


def test_an_outlier_that_cannot_change_the_lead_is_only_named():
    run = Run(AMOUNT)
    run.split(2000, lambda arm: run.random.poisson((60, 40)[arm]))
    assessment = run.split(1, lambda arm: 500, (1, 0)).assess()
    assert (assessment.verdict.state, names(assessment)) == ("clear", ["outlier"])


def test_a_capped_or_ordinary_order_is_no_outlier():
    run = Run(Model(None, amounts=True, cap=300))
    run.split(3000, lambda arm: (run.random.random() < 0.1) * run.random.lognormal(3.2, 1.2))
    assert names(run.split(1, lambda arm: 40_000).assess()) == []


def visit(run, arm, values):
    """One subject's plays of that arm."""
    for plays, value in enumerate(values):
        decision = run.bandit.serve([arm])
        round_, (play,), earlier = (
            decision.round,
            decision.play_numbers,
            (plays, sum(values[:plays])),
        )
        run.bandit.arrived(arm, Arrival(round_, play, "reported", 0, 0, value))
        run.bandit.observe(arm, Observation(round_, play, value, value, 0, earlier))
        yield


@pytest.mark.parametrize(("arm", "value"), [(0, 0), (1, 1)])
def test_one_busy_subject_cannot_make_the_worse_arm_clear(arm, value):
    run = Run()
    for _ in visit(run, arm, [value] * 3000):
        run.split(1, run.clicks(0.2, 0.12))
    assessment = run.assess()
    assert (assessment.leaders, assessment.verdict.state) == ([1], "open")
    assert "3,000" in text_of(assessment, "heavy-subject")


def test_subjects_who_always_do_the_same_count_once_each():
    factors = []
    for visits in (1, 10):
        run = Run()
        for subject in range(300):
            list(visit(run, subject % 2, [int(subject % 3 == 0)] * visits))
        estimates = run.assess().estimates
        factors.append(estimates.dependence - estimates.streak_factors + 1)
    assert np.array(factors) == pytest.approx(np.array([[1, 1], [10, 10]]), rel=0.03)


@pytest.mark.parametrize(("late", "state"), [((3, 225), "open"), ((60, 30), "clear")])
def test_late_rewards_are_named_with_a_window_that_would_have_caught_them(late, state):
    run = Run()
    run.split(4000, run.clicks(0.1, 0.05))
    for arm, count in enumerate(late):
        for seconds in np.linspace(70, 200, count):
            run.bandit.arrived(arm, Arrival(1, 1, "late", 0, int(seconds * 1e6), 1.0))
    assessment = run.assess(Setting(window=60))
    assert assessment.verdict.state == state
    assert "window of 5 minutes" in text_of(assessment, "late-rewards")


def test_a_policy_that_keeps_playing_poor_arms_is_named_with_the_change_to_make():
    run = Run(arms=5, policy="default")
    assessment = run.play(20_000, run.clicks(*np.linspace(0.03, 0.045, 5)), 2000).assess()
    assert "policy to “thompson”" in text_of(assessment, "slow-policy")
    assert not assessment.undermining
    run.bandit.set_policy(POLICIES["thompson"](0))
    assert names(run.assess()) == []


@pytest.mark.parametrize("rounds", [200, 6000])
def test_a_frozen_leader_that_falls_is_beaten(rounds):
    run, frozen = Run(), Setting(frozen=[0, 1])
    assert run.split(1000, run.clicks(0.8, 0.5)).assess(frozen).verdict.state == "clear"
    assert run.split(1000, run.clicks(0.8), (1, 0)).assess(frozen).verdict.state == "clear"
    assessment = run.split(rounds, run.clicks(0), (1, 0)).assess(frozen)
    assert (assessment.verdict.state, names(assessment)) == ("open", ["leader-beaten"])
    assert "Unfreeze" in assessment.verdict.text
    resumed = run.split(1000, run.clicks(0, 0.5), (0, 1)).assess()
    assert not resumed.is_clear
    assert resumed.leaders == [1] or "leader-beaten" in names(resumed)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_leader_that_stops_converting_is_noticed_within_400_plays(policy):
    run = Run(arms=3, policy=policy)
    assert not run.play(6000, run.clicks(0.1, 0.06, 0.05), 200).assess().undermining
    last = run.bandit.arms[0].usage.plays + 400
    while run.bandit.arms[0].usage.plays < last and not run.assess().undermining:
        run.play(100, run.clicks(0, 0.06, 0.05), 100)
    assessment = run.assess()
    assert (assessment.state, names(assessment)) == ("open", ["leader-changed"])
    assert ("Retire the arm" in assessment.verdict.text) == (policy == "default")
    assert assessment.leaders != [0]


def test_after_a_confirmed_change_the_verdict_rests_on_what_came_after():
    run = Run()
    assert run.play(4000, run.clicks(0.5, 0.3), 100, (0.5, 0.5)).assess().is_clear
    assessment = run.play(1000, run.clicks(0.1, 0.3), 100, (0.5, 0.5)).assess()
    assert assessment.sums.arms.means.argmax() == 0
    assert (assessment.leaders, assessment.state) == ([1], "clear")
    assert assessment.estimates.adjusted == pytest.approx([0.1, 0.3], abs=0.05)


def test_when_reporting_stops_on_a_frozen_winner_only_the_missing_rewards_are_named():
    run, frozen = Run(), Setting(frozen=[0, 1], window=60)
    run.play(2000, run.clicks(0.4, 0.2), 100, (0.5, 0.5))
    for _ in range(4000):
        decision = run.bandit.serve([0])
        run.bandit.observe(0, Observation(decision.round, decision.play_numbers[0], 0, 0.0))
    assessment = run.assess(frozen)
    assert names(assessment) == ["missing-rewards"]
    assert assessment.probabilities[0] > 0.99
    assert assessment.estimates.adjusted == pytest.approx([0.4, 0.2], abs=0.05)


@pytest.mark.parametrize("skips", [False, True])
@pytest.mark.parametrize(
    ("rates", "lost", "found"),
    [
        ((0.3, 0.3), (0.25, 0), True),
        ((0.3, 0.3), (0.25, 0.25), False),
        ((0.6, 0.2), (0.1, 0), False),
    ],
)
def test_failures_that_go_unreported_on_one_arm_make_no_winner(rates, lost, found, skips):
    run = Run()
    for arm in run.random.integers(2, size=6000).tolist():
        decision, value = run.bandit.serve([arm]), float(run.clicks(*rates)(arm))
        if value or run.random.random() >= lost[arm]:
            run.bandit.reward(decision, arm, value)
        elif skips:
            run.bandit.arrived(
                arm, Arrival(decision.round, *decision.play_numbers, "skipped", 0, 0, None)
            )
    assessment = run.assess()
    assert [finding.name for finding in assessment.undermining] == ["uneven-reporting"] * found
    assert assessment.is_clear == (rates[0] != rates[1])


def test_rewards_that_are_only_slower_on_one_arm_are_not_uneven():
    run, waiting = Run(), []
    for round_, arm in enumerate(run.random.integers(2, size=3000).tolist()):
        heappush(waiting, (round_ + arm * run.random.uniform(0, 1000), run.bandit.serve([arm])))
        while waiting and waiting[0][0] <= round_:
            run.bandit.reward(heappop(waiting)[1], value=run.random.random() < 0.3)
    assert names(run.assess()) == []


@pytest.mark.parametrize(
    ("returns", "undermines"), [((1, 1), None), ((0, 2), True), ((2, 0), False)]
)
def test_arms_whose_subjects_return_unequally_are_named(returns, undermines):
    run = Run()
    run.split(2000, run.clicks(0.3, 0.15))
    counted = run.bandit.statistic(Returns)
    for round_ in range(1, 2001):  # Early subjects have returned more, and most of them had arm 0.
        arm = int(run.random.random() < (0.2 if round_ <= 1024 else 0.8))
        for visit_ in range(1 + run.random.poisson(returns[arm] * (2 if round_ <= 1024 else 1))):
            counted.count(arm, round_, visit_)
    found = {finding.name: finding.undermines for finding in run.assess().findings}
    assert found.get("uneven-returns") == undermines


@pytest.mark.parametrize(
    ("visits", "rival", "undermines"), [(96, 0.2, None), (1400, 0.2, True), (1400, 0.1, False)]
)
def test_a_subject_that_many_people_share_is_named(visits, rival, undermines):
    run = Run()
    assessment = run.split(2000, run.clicks(0.3, rival)).assess(Setting(most_visits=visits))
    assert {each.name: each.undermines for each in assessment.findings}.get(
        "shared-subject"
    ) == undermines


def test_a_breached_arm_is_no_rival_and_an_unproved_one_no_winner():
    run, breached = Run(arms=3), {0: ["refunds"]}
    run.split(3000, run.clicks(0.6, 0.4, 0.2), (0.34, 0.33, 0.33))
    assessment = run.assess(Setting(breached=breached))
    assert (assessment.leaders, assessment.state) == ([1], "clear")
    assert (assessment.probabilities[0], names(assessment)) == (0, ["guardrail-breached"])
    assert run.assess(Setting(breached=breached, frozen=[0, 1, 2])).state == "open"
    assert run.assess(Setting(unproved={1: ["latency"]})).state == "clear"
    verdict = run.assess(Setting(breached=breached, unproved={1: ["latency"]})).verdict
    assert (verdict.state, "“latency”" in verdict.text) == ("open", True)


def test_checks_speak_of_costs_where_values_are_costs():
    run = Run(Model(Gaussian(1)).minimizing())
    run.split(1000, lambda arm: run.random.normal(50, 5))
    texts = [finding.text for finding in run.split(1, lambda arm: 9000).assess().findings]
    assert len(texts) == 2
    assert all("cost" in text and "reward" not in text and "`" not in text for text in texts)
