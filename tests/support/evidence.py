"""Bandits that have seen given rewards."""

import copy

from service.core.bandit import Bandit
from service.core.observation import NO_STATE, Observation
from service.core.policies.round_robin import RoundRobinKLUCB


def having_seen(model, paths, half_life=None):
    """`paths` holds each arm's states, or its values if the model has none. None is a lost one."""
    bandit = Bandit(model, RoundRobinKLUCB(), len(paths), half_life=half_life)
    bandit.round = max(map(len, paths))
    for position, path in enumerate(paths):
        for play, seen in enumerate(path, start=1):
            if seen is not None:
                state, value = (seen, model.rewards[seen]) if model.rewards else (NO_STATE, seen)
                bandit.observe(position, Observation(play, play, int(state), value))
    return bandit


def restarted(bandit, policy):
    """A copy of what would be stored, under a new policy object."""
    kept = [bandit.model, bandit.policy]
    twin = copy.deepcopy(bandit, {id(shared): shared for shared in kept})
    twin.set_policy(policy)
    twin.reindex()
    return twin
