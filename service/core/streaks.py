"""What an arm's own transitions say about the precision of its mean, when dynamics are learned."""

import numpy as np

from service.core.families.base import Floats
from service.core.families.chains import streak_factors
from service.core.samples import Samples

_POOLED_SWITCHES = 2  # Other arms' streakiness counts for as much as this many of an arm's own.
# How long seldom-seen states are assumed able to hold an arm, in plays: as long as its average
# stay so far, within these limits.
_UNSEEN_STAY = (1_000.0, 10_000.0)
_TINY = 1e-100


def unit_rewards(samples: Samples) -> Floats:
    """The states' rewards, rescaled to run from 0 to 1."""
    return np.asarray((samples.rewards - samples.rewards.min()) / np.ptp(samples.rewards))


def own_correlation_times(samples: Samples) -> Floats:
    """The streak factor, at least 1, of the chain that each arm's transition counts suggest."""
    visits = samples.state_counts + 1e-9
    chains = samples.transitions + 0.5 * (visits / visits.sum(axis=1, keepdims=True))[:, None, :]
    chains /= chains.sum(axis=2, keepdims=True)
    return np.maximum(streak_factors(chains, unit_rewards(samples)), 1.0)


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


def reweighted_means(samples: Samples, thresholds: Floats) -> Floats:
    """Each arm's unit mean if one group of states took as much more time as the data allow.

    There is a column for each group: single states, and those above and below each reward.
    """
    rewards = unit_rewards(samples)
    above = rewards > np.unique(rewards)[:-1, None]
    groups = np.unique(np.vstack([above, ~above, np.eye(len(rewards), dtype=bool)]), axis=0)
    members, others = groups.T.astype(float), (~groups).T.astype(float)
    visits = samples.state_counts + _TINY
    inside, outside = visits @ members, visits @ others
    cells = samples.transitions.reshape(len(visits), -1)
    exits = cells @ (members[:, None] * others).reshape(-1, len(groups))
    entries = cells @ (others[:, None] * members).reshape(-1, len(groups))
    trips = np.minimum(exits, entries)
    growth = np.minimum(
        _likely_growth(trips, inside, outside, thresholds[:, None]),
        _assumed_growth(samples, trips, inside, thresholds[:, None]),
    )
    shares = growth * inside / (growth * inside + outside)
    earned = visits * rewards
    return np.asarray(
        shares * (earned @ members) / inside + (1 - shares) * (earned @ others) / outside
    )


def _likely_growth(trips: Floats, inside: Floats, outside: Floats, thresholds: Floats) -> Floats:
    """After k trips to a group, e^δ times its odds costs 2k·ln cosh(δ/2) in log-likelihood."""
    # Short stays vary less than long ones, so that each trip tells more.
    variability = np.maximum(1 - (trips / inside + trips / outside) / 2, 0.5)
    costs = np.minimum(thresholds * variability / (2 * trips + _TINY), 200.0)
    return np.asarray(np.exp(2 * np.arccosh(np.exp(costs))))


def _assumed_growth(samples: Samples, trips: Floats, inside: Floats, thresholds: Floats) -> Floats:
    """Data alone never rule out a rare state that holds an arm for ever; this assumption does."""
    transitions = samples.transitions
    moves = transitions.sum(axis=(1, 2)) - np.einsum("nxx->n", transitions)
    stay = np.clip(samples.counts / (1 + moves), *_UNSEEN_STAY)[:, None]
    return np.asarray(1 + np.maximum(stay, inside) * (2 * trips + thresholds / 2) / inside)
