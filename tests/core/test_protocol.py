"""The public ways to write a policy and to run a bandit in process."""

import random

import pytest

from markov_bandit import (
    Bandit,
    Bernoulli,
    Gaussian,
    MarkovFamily,
    Model,
    Observation,
    Policy,
    RoundRobinKLUCB,
    Slate,
    Statistic,
)
from service.core.state import Changes

COINS = Model(Bernoulli(), (0.0, 1.0))
CHAINS = Model(MarkovFamily([[0.9, 0.1], [0.1, 0.9]], [0, 1]), (0.0, 1.0))


class Served(Statistic):
    def __init__(self, state):
        super().__init__(state)
        self.sources = []

    def served(self, decision):
        self.sources.append(decision.source)

    def dump(self, part):
        return self.sources

    def load(self, part, data):
        self.sources = data


class ByContext(Policy):
    statistics = (Served,)

    def select(self, request):
        return Slate([request.context["arm"]], propensities=[1.0])


def test_a_slate_policy_gets_the_context_and_its_statistic_hears_every_source():
    bandit = Bandit(COINS, ByContext(), 2)
    for _ in range(2):
        bandit.reward(bandit.decide(), value=1)
    decision = bandit.decide(context={"arm": 1})
    assert (decision.arms, decision.propensities) == ([1], [1.0])
    bandit.add_arms(1)
    assert [bandit.decide(context={"arm": 0}).arms[0] for _ in range(3)] == [0, 0, 2]
    assert bandit.statistic(Served).sources == ["warm-up"] * 2 + ["policy"] * 3 + ["new-arm"]


def test_a_policy_that_asks_another_only_now_and_then_gets_its_true_choice():
    class Sometimes:
        inner = RoundRobinKLUCB()

        def choose(self, bandit, challenger, excluded):
            if bandit.round % 5:
                return [challenger], None
            choice = self.inner.choose(bandit, challenger, excluded)
            assert choice == RoundRobinKLUCB().choose(bandit, challenger, excluded)
            return choice

    bandit, rng = Bandit(COINS, Sometimes(), 4), random.Random(0)
    for _ in range(300):
        bandit.reward(bandit.decide(), value=rng.random() < 0.5)


def test_a_reader_is_told_what_changed_however_far_it_falls_behind():
    bandit, prompt, idle = Bandit(COINS, RoundRobinKLUCB(), 50), Changes(), Changes()
    assert set(prompt.take(bandit)) == set(idle.take(bandit)) == set(range(50))
    bandit.serve([7])
    assert set(prompt.take(bandit)) == {7}
    for _ in range(2000):
        bandit.serve([3])
        assert set(prompt.take(bandit)) == {3}
    assert {3, 7} <= set(idle.take(bandit))
    assert len(bandit.journal) < 1000


def test_rewards_in_any_order_count_as_in_round_order():
    rng = random.Random(1)
    shuffled, ordered = (Bandit(CHAINS, RoundRobinKLUCB(), 3, plays=2) for _ in range(2))
    plays = []
    for _ in range(200):
        decision = shuffled.decide()
        ordered.serve(decision.arms)
        for arm, play in zip(decision.arms, decision.play_numbers, strict=True):
            if rng.random() < 0.8:
                state = rng.randrange(2)
                plays.append((decision, arm, state))
                ordered.observe(arm, Observation(decision.round, play, state, state))
    for decision, arm, state in rng.sample(plays, len(plays)):
        shuffled.reward(decision, arm, state=state)
    for one, other in zip(shuffled.arms, ordered.arms, strict=True):
        assert one.evidence.lifetime == other.evidence.lifetime
        assert one.evidence.adjacent == other.evidence.adjacent
    with pytest.raises(ValueError, match="rewarded already"):
        shuffled.reward(*plays[50][:2], state=0)


@pytest.mark.parametrize(
    ("model", "said", "message"),
    [
        (COINS, {"value": 0.5}, "exactly one state"),
        (COINS, {"state": 2}, "no state"),
        (COINS, {}, "either"),
        (COINS, {"arm": 1, "value": 1}, "decision's arms"),
        (Model(Gaussian(1)), {"value": float("nan")}, "finite"),
    ],
)
def test_a_bad_reward_is_refused_and_changes_nothing(model, said, message):
    bandit = Bandit(model, RoundRobinKLUCB(), 2)
    decision = bandit.decide()
    with pytest.raises(ValueError, match=message):
        bandit.reward(decision, **said)
    bandit.reward(decision, value=1)
    assert bandit.observations == 1


def test_a_mirrored_family_bounds_costs_from_below():
    family = Model(Gaussian(2)).minimizing().family
    assert family.upper_bound(-10, observations=8, budget=4) == pytest.approx(-(10 - 2))
