"""What an arm's own transitions say about the precision of its mean, when dynamics are learned."""

import numpy as np

from service.core.analysis.samples import Samples
from service.core.families.base import Floats
from service.core.families.chains import streak_factors

_POOLED_SWITCHES = 2  # Other arms' streakiness counts for as much as this many of an arm's own.


def unit_rewards(samples: Samples) -> Floats:
    """The states' rewards, rescaled to run from 0 to 1."""
    return np.asarray((samples.rewards - samples.rewards.min()) / np.ptp(samples.rewards))


def own_chains(samples: Samples) -> Floats:
    """The chain that each arm's transition counts suggest, made irreducible."""
    visits = samples.state_counts + 1e-9
    chains = samples.transitions + 0.5 * (visits / visits.sum(axis=1, keepdims=True))[:, None, :]
    return np.asarray(chains / chains.sum(axis=2, keepdims=True))


def own_correlation_times(samples: Samples) -> Floats:
    """The streak factor of each arm's own chain, and at least 1."""
    return np.maximum(streak_factors(own_chains(samples), unit_rewards(samples)), 1.0)


def pooled_correlation_times(samples: Samples) -> Floats:
    """The same, drawn towards the other arms' while an arm has seldom switched."""
    own, rewards = own_correlation_times(samples), samples.rewards
    switches = np.einsum("nxy,xy->n", samples.transitions, rewards[:, None] != rewards)
    weights = np.minimum(switches, 100.0)
    # Until some arm switches, each one's observations may be a single streak.
    pooled = own @ weights / weights.sum() if weights.sum() > 1e-9 else samples.counts
    blended = (switches * own + _POOLED_SWITCHES * pooled) / (switches + _POOLED_SWITCHES)
    return np.asarray(np.maximum(blended, 1.0))


def equivalent_tosses(samples: Samples, correlation_times: Floats) -> Floats:
    """How many tosses of a coin would pin its bias down as well as each arm's mean is known."""
    rewards = unit_rewards(samples)
    # Half an observation at each end keeps a constant arm from seeming to have no variance.
    visits = samples.state_counts.copy()
    visits[:, [rewards.argmin(), rewards.argmax()]] += 0.5
    laws = visits / visits.sum(axis=1, keepdims=True)
    means = laws @ rewards
    spreads = (laws * (rewards - means[:, None]) ** 2).sum(axis=1)
    independent = samples.counts / correlation_times
    return np.asarray(independent * means * (laws @ (1 - rewards)) / spreads)
