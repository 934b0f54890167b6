"""Calls of the Python API, in the forms that the released docs show."""

import pytest

import markov_bandit as mb
from service.core.policies.base import Slate, SlatePolicy
from service.core.statistics.base import Statistic

CLICKS = mb.Model(mb.Bernoulli(), (0, 1))


def test_what_an_own_policy_reads():
    seen = []

    class FirstArm:
        def choose(self, bandit, challenger, excluded):
            seen.append(set(bandit.changed))
            return [0], None

    bandit = mb.Bandit(mb.Model(mb.Bernoulli(), (0.0, 1.0)), FirstArm(), 2, half_life=1)
    for state in (1, 0, 0, 1):
        decision = bandit.decide()
        observation = mb.Observation(decision.round, decision.play_numbers[0], state, float(state))
        bandit.observe(decision.arms[0], observation)

    assert seen == [{0, 1}, {0}]
    assert (bandit.round, bandit.plays) == (4, 1)
    arm = bandit.arms[0]
    assert (arm.usage.active, arm.usage.plays, arm.evidence.latest.round) == (True, 3, 4)
    # Its rewards were 1, 0 and 1, in rounds 1, 3 and 4.
    assert arm.evidence.lifetime.count == 3
    assert bandit.effective_observations(arm) == pytest.approx(13 / 8)
    assert arm.evidence.weighted.mean == pytest.approx(9 / 13)
    assert list(arm.evidence.weighted.state_counts) == pytest.approx([4 / 8, 9 / 8])
    assert [count > 0 for count in arm.evidence.weighted.transitions] == [False, True, True, False]
    assert isinstance(bandit.model.family, mb.Bernoulli)


def test_a_slate_policy_with_a_statistic_of_its_own():
    class Last(Statistic):
        name = "last-of-the-released-program"
        arm = 0

        def learn(self, arm, observation, neighbours):
            self.arm = arm
            self.changed.add(0)

        def dump(self, part):
            return self.arm

        def load(self, part, data):
            self.arm = data

    class AvoidLast(SlatePolicy):
        statistics = (Last,)

        def select(self, request):
            last = request.state.statistic(Last).arm
            return Slate([arm for arm in request.available() if arm != last][: request.plays])

    bandit, played = mb.Bandit(CLICKS, AvoidLast(), arms=3), []
    for _ in range(7):
        decision = bandit.decide()
        bandit.reward(decision, value=1)
        played += decision.arms
    assert played == [0, 1, 2, 0, 1, 0, 1]


def test_an_assessment_of_served_arms():
    bandit = mb.watch(mb.Bandit(CLICKS, mb.Thompson(), arms=2))
    for turn in range(1000):
        bandit.reward(bandit.serve([turn % 2]), value=turn % 10 in (0, 1, 3, 5, 7))
    assessment = mb.Assessment(bandit)
    assert (assessment.leaders, assessment.verdict.state) == ([1], "clear")


def test_a_trainer():
    bandit = mb.Bandit(CLICKS, mb.Contextual(), arms=2)
    trainer = mb.Trainer(bandit)
    for age in [20, 60] * 100:
        decision = bandit.decide(context={"age": age})
        trainer.reward(decision, {"age": age}, value=decision.arms == [int(age > 40)])
    assert [bandit.decide(context={"age": 60}).arms for _ in range(9)].count([1]) > 6


def test_a_simulation_with_an_own_policy():
    class Challenger:
        def choose(self, bandit, challenger, excluded):
            return [challenger], None

    policies = [mb.OwnPolicy("in turn", lambda seed: Challenger()), "thompson"]
    simulation = mb.simulate("garivier-cappe", policies, runs=2, rounds=200, delay=10, looks=2)
    assert [result.label for result in simulation.results] == ["in turn", "thompson"]
    # Ten arms in turn: 20 plays each of gaps 0.05, 0.08 and 0.09, three arms to a gap.
    assert simulation["in turn"].regret_mean == pytest.approx(20 * 3 * 0.22)
    assert simulation["thompson"].regret_se >= 0
    assert simulation["thompson"].verdicts.clear == 0
    assert simulation.lower_bound_constant > 0
