"""Prices and budgets, in process. Arms of quality .5, .75 and .85 cost 1, 5 and 25."""

import random
from collections import Counter

import numpy as np
import pytest

from markov_bandit import Bandit, Contextual, Model, Terms, Thompson, Trainer, set_terms
from service.core.allocation import Shares
from service.core.policies.budget import ArmCost, Spending, standing

pytestmark = pytest.mark.filterwarnings("error")

QUALITY, COSTS = (0.5, 0.75, 0.85), (1, 5, 25)


def router(policy=Thompson, plays=1, **terms):
    bandit = Bandit(Model(None), policy(), 3, plays)
    set_terms(bandit, Terms("cost", **terms))
    return bandit


def route(bandit, rounds, costs=COSTS, batch=1, reported=1.0, rewarded=1.0):
    """Each arm's plays in a decision, and the true mean cost of a decision."""
    chance, plays = random.Random(bandit.round), Counter()
    for _ in range(rounds // batch):
        for decision in [bandit.decide() for _ in range(batch)]:
            plays.update(decision.arms)
            for arm in decision.arms:
                if chance.random() < reported:
                    cost = costs[arm] * chance.uniform(0.5, 1.5)
                    bandit.statistic(Spending).hear(arm, decision.round, None, cost, False)
                if chance.random() < rewarded:
                    bandit.reward(decision, arm, chance.gauss(QUALITY[arm], 0.1))
    shares = np.array([plays[arm] / rounds for arm in range(3)])
    return shares, shares @ costs


def test_it_mixes_the_two_arms_either_side_of_the_budget_and_follows_a_new_one():
    bandit = router(budget=3)
    route(bandit, 400)
    assert route(bandit, 500)[0] == pytest.approx([0.5, 0.5, 0], abs=0.07)
    assert bandit.quote.price == pytest.approx(0.25 / 4, rel=0.2)
    set_terms(bandit, Terms("cost", budget=15))
    assert route(bandit, 300)[0] == pytest.approx([0, 0.5, 0.5], abs=0.1)
    best = bandit.statistic(Spending).best_mix(10)
    assert (best.score, best.spending) == pytest.approx((0.775, 10), abs=0.02)


def test_a_new_price_acts_at_once_on_what_was_learned():
    bandit = router(price=0.0)
    assert route(bandit, 200)[0][2] > 0.85
    set_terms(bandit, Terms("cost", price=0.02))
    assert route(bandit, 50)[0][1] > 0.85
    set_terms(bandit, None)
    assert bandit.quote is None
    assert route(bandit, 50)[0][2] > 0.85


@pytest.mark.parametrize("policy", [Thompson, Contextual])
@pytest.mark.parametrize(
    "traffic", [{"reported": 0.2}, {"rewarded": 0.0}, {"batch": 400}], ids=lambda each: str(each)
)
def test_the_budget_holds_while_costs_or_rewards_are_missing(policy, traffic):
    bandit = router(policy, budget=8)
    spent = route(bandit, 1_200, **traffic)[1]
    assert 6 < spent < 8.6


def test_the_budget_is_for_a_whole_decision_and_keeps_to_the_shares():
    bandit = router(plays=2, budget=18)
    bandit.set_shares(Shares(0.6, 1.0))
    shares, spent = route(bandit, 600)
    assert min(shares) > 0.55
    assert spent == pytest.approx(0.6 * 25 + 0.6 + 0.8 * 5, rel=0.08)
    assert bandit.quote.least_spending > 18


def test_the_budget_holds_through_a_providers_new_price():
    bandit = router(budget=3)
    route(bandit, 500)
    assert route(bandit, 500, costs=(1, 15, 25))[1] < 3.3
    assert bandit.statistic(Spending).mean_costs()[1] == pytest.approx(15, rel=0.2)


def test_an_idle_arm_is_tried_again_and_found_to_have_become_cheap():
    bandit = router(budget=5)
    route(bandit, 300)
    route(bandit, 2_400, costs=(1, 5, 2))
    assert route(bandit, 100, costs=(1, 5, 2))[0][2] > 0.9


def test_one_outlier_is_no_new_price_but_a_run_of_them_is():
    cost = ArmCost()
    for value in [1.0, 2.0] * 100 + [50.0]:
        cost.add(value)
    assert cost.mean == pytest.approx(350 / 201)
    for _ in range(10):
        cost.add(6.0)
    assert cost.mean > 5


def test_a_budget_that_cannot_be_kept_leaves_no_debt():
    bandit = router(budget=0.5)
    assert route(bandit, 400)[0][0] > 0.95
    assert route(bandit, 800, costs=(0.1, 0.9, 25))[0][1] > 0.1


def test_for_freezing_arms_over_the_budget_rank_last():
    bandit = router(budget=6)
    route(bandit, 200)
    assert np.argsort(-standing(bandit, np.array(QUALITY))).tolist() == [1, 0, 2]


def test_the_dear_arm_goes_where_it_gains_most_for_its_cost():
    """It adds 0.4 to both kinds of prompt, and the budget buys it for just the short ones."""
    bandit = Bandit(Model(None), Contextual(), 2)
    set_terms(bandit, Terms("cost", budget=1.0))
    trainer, chance, dear = Trainer(bandit), random.Random(0), Counter()
    for round_ in range(700):
        context = {"long": round_ % 2 == 1}
        decision = bandit.decide(context=context)
        (arm,) = decision.arms
        trainer.pay(decision, context, (0.1, 10 if context["long"] else 1.9)[arm])
        trainer.reward(decision, context, chance.gauss(0.4 + 0.4 * arm, 0.1))
        dear[context["long"]] += arm * (round_ >= 500)
    assert dear[False] > 80
    assert dear[True] < 5
