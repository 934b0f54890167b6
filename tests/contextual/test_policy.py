"""Draws, their propensities, and arms that the model does not know."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chi2

from markov_bandit import Bandit, Contextual, Request, Trainer
from service.core.allocation import Shares
from service.core.policies.contextual.models import LONGEST_HOLD, Models, Trained
from tests.support.contexts import CLICKS, NUMBERS, chances, trained_on

TOPICS = ["sport", "food", "travel"]
READERS = [{"likes": TOPICS[at % 3]} for at in range(900)]


def likes(context, arm):
    return context["likes"] == TOPICS[arm % 3]


@pytest.mark.parametrize(
    ("plays", "shares", "excluded"), [(1, None, set()), (2, None, {3}), (3, (0.3, 0.8), {0})]
)
def test_arms_land_in_slots_as_often_as_their_propensities_say(plays, shares, excluded):
    random = np.random.default_rng(0)
    bandit = trained_on(READERS[:60], lambda c, arm: random.normal(), arms=6, plays=plays)
    bandit.set_shares(shares and Shares(*shares))
    seen, said = Counter(), {}
    for seed in range(3_000):
        bandit.seed = seed
        slate = bandit.policy.select(Request(bandit, 1, excluded, READERS[0]))
        assert len(set(slate.arms) - excluded) == plays
        seen.update(enumerate(slate.arms))
        said.update(zip(enumerate(slate.arms), slate.propensities, strict=True))
    for slot in range(plays):
        common = [cell for cell in seen if cell[0] == slot and said[cell] > 0.003]
        counts, expected = [seen[cell] for cell in common], [3_000 * said[cell] for cell in common]
        assert sum(expected) == pytest.approx(sum(counts), abs=20)
        # Rare cells are left out, and `chisquare` would refuse totals that differ.
        statistic = sum((got - due) ** 2 / due for got, due in zip(counts, expected, strict=True))
        assert chi2.sf(statistic, len(common) - 1) > 0.001
    least, most = shares or (0, 1)
    for arm in set(range(6)) - excluded:
        assert least - 0.03 <= sum(seen[slot, arm] for slot in range(plays)) / 3_000 <= most + 0.03


def test_the_next_best_arm_takes_what_the_best_may_not():
    bandit = trained_on(READERS, lambda context, arm: [0, 9, 5, 1][arm], arms=4)
    assert chances(bandit, READERS[0], {1})[2] > 0.98
    bandit.set_shares(Shares(0.0, 0.6))
    assert chances(bandit, READERS[0]) == pytest.approx([0, 0.6, 0.4, 0], abs=0.01)
    bandit.set_active([1], False)
    assert chances(bandit, READERS[0]) == pytest.approx([0, 0, 0.6, 0.4], abs=0.01)


def test_minimizing_seeks_the_lowest_cost():
    bandit = trained_on(READERS, likes, model=NUMBERS.minimizing())
    assert chances(bandit, {"likes": "sport"})[1] > 0.98


def test_a_new_arm_starts_from_those_that_it_resembles():
    features = {arm: {"topic": TOPICS[arm % 3]} for arm in range(7)}
    known = {arm: features[arm] for arm in range(6)}
    bandit = trained_on(READERS, likes, arms=6, model=CLICKS, arm_features=known)
    bandit.add_arms(1)
    bandit.arm_features = features
    assert chances(bandit, {"likes": "sport"})[6] > 0.3
    assert chances(bandit, {"likes": "food"})[6] < 0.01


def test_a_new_arm_without_features_is_tried_even_where_the_others_are_certain():
    bandit = trained_on(READERS, likes, arms=3, model=CLICKS)
    bandit.add_arms(1)
    assert 0.02 < chances(bandit, READERS[0])[3] < 0.5


def test_arms_with_a_few_plays_each_learn_from_each_other():
    features = {arm: {"topic": TOPICS[arm % 3]} for arm in range(450)}
    bandit = trained_on(READERS, likes, arms=450, model=CLICKS, arm_features=features)
    assert sum(chances(bandit, {"likes": "food"})[1::3]) > 0.9


def test_a_new_arm_does_not_take_everything_while_its_rewards_are_awaited():
    random = np.random.default_rng(0)
    bandit = trained_on(READERS, lambda c, arm: random.random() < 0.05, arms=3, model=CLICKS)
    bandit.add_arms(1)
    served = Counter(bandit.decide(context=READERS[0]).arms[0] for _ in range(1_000))
    assert 20 < served[3] < 550


def test_without_any_model_it_still_finds_the_best_arm():
    bandit = Bandit(CLICKS, Contextual(), arms=3)
    for _ in range(200):
        decision = bandit.decide()
        bandit.reward(decision, value=decision.arms == [2])
    assert (decision.version, decision.arms) == (0, [2])
    assert decision.propensities[0] > 0.9


def test_a_trainer_trains_every_twenty_rewards_at_first():
    bandit = Bandit(CLICKS, Contextual(), arms=2)
    trainer, versions = Trainer(bandit), []
    for context in READERS[:61]:
        decision = bandit.decide(context=context)
        trainer.reward(decision, context, likes(context, decision.arms[0]))
        versions.append(decision.version)
    assert versions == [0] * 20 + [1] * 20 + [2] * 20 + [3]


def due_models():
    bandit = Bandit(CLICKS, Contextual(), arms=2)
    for _ in range(20):
        assert not bandit.statistic(Models).claim("early", 0, 10)
        bandit.reward(bandit.decide(), value=1)
    return bandit.statistic(Models)


def test_one_trainer_holds_the_lease_until_it_runs_out():
    models = due_models()
    assert models.claim("first", now=100, microseconds=10)
    assert not models.claim("second", now=109, microseconds=10)
    assert models.claim("second", now=110, microseconds=10)
    assert not models.renew("first", now=111, microseconds=10)


def test_a_lease_taken_by_a_wrong_clock_is_void():
    models = due_models()
    assert models.claim("ahead", now=10 * LONGEST_HOLD, microseconds=10)
    assert models.claim("right", now=100, microseconds=10)


def test_what_is_erased_during_a_training_is_not_quoted_and_is_trained_away():
    models = due_models()
    assert models.claim("trainer", 0, 10)
    models.erased()
    models.publish(Trained(20, 20, counts=[20], predictor={}, summary={"segments": ["private"]}))
    assert models.summary == {"segments": []}
    assert models.is_due()
