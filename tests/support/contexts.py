"""Contextual bandits that have been trained once, on evenly spread plays."""

import numpy as np

from markov_bandit import Bandit, Bernoulli, Contextual, Model, Request
from service.core.policies.contextual.models import Models
from service.core.policies.contextual.sample import Play, Sample
from service.core.policies.contextual.training import train

CLICKS = Model(Bernoulli(), (0.0, 1.0))
NUMBERS = Model(None)


def trained_on(contexts, value_of, arms=2, model=NUMBERS, arm_features=None, secret=b"", **options):
    """`value_of` takes a context and an arm."""
    bandit = Bandit(model, Contextual(), arms, **options)
    bandit.arm_features, bandit.secret = arm_features or {}, secret
    served = np.random.default_rng(1).integers(arms, size=len(contexts)).tolist()
    plays = []
    for context, arm in zip(contexts, served, strict=True):
        decision, value = bandit.serve([arm]), float(value_of(context, arm))
        bandit.reward(decision, value=value)
        plays.append(Play(decision.round, context, arm, model.score(value), 1 / arms))
    bandit.statistic(Models).publish(train(bandit, [Sample.of(plays, bandit.secret)]))
    return bandit


def chances(bandit, context, excluded=frozenset()):
    """Each arm's chance of the first slot."""
    request = Request(bandit, 0, excluded, context)
    return [bandit.policy.propensities(request, [arm])[0] for arm in range(len(bandit.arms))]


def share_right(bandit, contexts, best_of):
    return np.mean([chances(bandit, context)[best_of(context)] for context in contexts])
