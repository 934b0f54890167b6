"""Watched bandits, and traffic to drive them with."""

import numpy as np

from service.core.assessment import Assessment, watch
from service.core.bandit import Bandit
from service.core.families.iid import Bernoulli
from service.core.model import Model
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson

COIN = Model(Bernoulli(), (0.0, 1.0))
AMOUNT = Model(None, amounts=True)
POLICIES = {"default": lambda seed: RoundRobinKLUCB(), "thompson": Thompson}


class Run:
    def __init__(self, model=COIN, arms=2, policy="thompson", seed=0, **options):
        self.bandit = watch(Bandit(model, POLICIES[policy](seed), arms, **options))
        self.random = np.random.default_rng(seed)

    def play(self, rounds, value_of, batch=1, shares=None):
        """The policy decides, unless `shares` split the traffic. `value_of` takes an arm."""
        bandit = self.bandit
        for _ in range(rounds // batch):
            if shares is None:
                decisions = [bandit.decide() for _ in range(batch)]
            else:
                arms = np.searchsorted(np.cumsum(shares), self.random.random(batch)).tolist()
                decisions = [bandit.serve([arm]) for arm in arms]
            for decision in decisions:
                for arm in decision.arms:
                    bandit.reward(decision, arm, float(value_of(arm)))
        return self

    def split(self, rounds, value_of, shares=(0.5, 0.5)):
        return self.play(rounds, value_of, rounds, shares)

    def clicks(self, *rates):
        return lambda arm: self.random.random() < rates[arm]

    def assess(self, setting=None):
        return Assessment(self.bandit, setting)


def names(assessment):
    return [finding.name for finding in assessment.findings]
