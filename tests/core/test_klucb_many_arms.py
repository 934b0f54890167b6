"""With many arms `klucb` finds few of the bounds, and must choose as if it had found all."""

import numpy as np
import pytest

from service.core.bandit import Bandit
from service.core.families.iid import Bernoulli, Exponential, Gaussian, Poisson
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.core.observation import NO_STATE, Observation
from service.core.policies.arm_table import ArmTable
from service.core.policies.base import exploration_budget
from service.core.policies.klucb import KLUCB

ARMS = 250
STICKY = MarkovFamily([[0.9, 0.1], [0.1, 0.9]], [0, 1])
WORLDS = {
    "bernoulli": (Model(Bernoulli(), (0.0, 1.0)), lambda draw, mean: draw.random() < mean),
    "markov": (Model(STICKY, (0.0, 1.0)), lambda draw, mean: draw.random() < mean),
    "gaussian": (Model(Gaussian(1.0)), lambda draw, mean: draw.normal(mean)),
    "poisson": (Model(Poisson()), lambda draw, mean: draw.poisson(mean)),
    "exponential": (Model(Exponential()), lambda draw, mean: draw.exponential(mean)),
}


class EveryBound:
    def __init__(self):
        self.table = ArmTable()

    def choose(self, bandit, challenger, excluded):
        self.table.refresh(bandit)
        radii = exploration_budget(bandit.clock(), 3) / self.table.observations
        bounds = bandit.model.family.bounds(self.table.means, radii)
        return self.table.best(bounds, bandit.plays, excluded), None


def choices(policy, world, half_life, history):
    (model, sample), draw = WORLDS[world], np.random.default_rng(0)
    bandit = Bandit(model, policy, ARMS, plays=2, half_life=half_life)
    bandit.warm_up_rounds = 0
    means = draw.uniform(0.1, 0.6, ARMS + 5)

    def outcome(arm):
        value = float(sample(draw, means[arm]))
        return int(value) if model.rewards else NO_STATE, value

    for arm in range(ARMS):
        for _ in range(draw.integers(1, history + 1)):
            bandit.remember(arm, *outcome(arm), NO_STATE)
    for round_ in range(90):
        if round_ == 40:
            bandit.add_arms(5)
            bandit.set_active([ARMS - 1], False)
        excluded = set(draw.integers(ARMS - 1, size=100 * (round_ % 2)).tolist())
        decision = bandit.decide(excluded)
        yield decision.arms
        if round_ % 30 >= 10:
            for arm, play in zip(decision.arms, decision.play_numbers, strict=True):
                bandit.observe(arm, Observation(decision.round, play, *outcome(arm)))


@pytest.mark.parametrize(("half_life", "history"), [(None, 2), (None, 20), (30, 20)])
@pytest.mark.parametrize("world", WORLDS)
def test_the_choices_are_those_of_finding_every_bound(world, half_life, history):
    screened, expected = (
        list(choices(policy, world, half_life, history)) for policy in (KLUCB(), EveryBound())
    )
    assert screened == expected


def test_a_round_of_ten_thousand_arms_solves_for_few_bounds():
    class Counting(Bernoulli):
        solved = 0

        def bounds(self, means, radii):
            self.solved += len(means)
            return super().bounds(means, radii)

    family, draw = Counting(), np.random.default_rng(0)
    bandit = Bandit(Model(family, (0.0, 1.0)), KLUCB(), 10_000)
    for arm, won in enumerate(draw.integers(2, size=10_000).tolist()):
        bandit.remember(arm, won, won, NO_STATE)
    for _ in range(20):
        bandit.decide()
    assert 0 < family.solved < 100
