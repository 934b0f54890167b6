"""How far an arm's mean could lie from its sample's, given how seldom it changed state.

A variance estimated from a few switches is usually too small. So with learned dynamics, intervals
also reach every mean that results when one group of states takes as much more of the arm's time
as its trips to that group leave plausible.
"""

from collections.abc import Iterator

import numpy as np

from service.core.analysis.correlation_times import own_chains, unit_rewards
from service.core.analysis.samples import Samples
from service.core.families.base import Floats
from service.core.families.chains import Flags, advantages, stationary_law

# How long seldom-seen states are assumed able to hold an arm, in plays: as long as its average
# stay so far, within these limits.
_UNSEEN_STAY = (1_000.0, 10_000.0)
_TINY = 1e-100


def reweighted_means(samples: Samples, thresholds: Floats) -> Iterator[Floats]:
    """Means from 0 to 1, in blocks with a row for each arm and a column for each group."""
    rewards, visits = unit_rewards(samples), samples.state_counts + _TINY
    earnings, thresholds = visits * rewards, thresholds[:, None]
    count, total = visits.sum(axis=1, keepdims=True), earnings.sum(axis=1, keepdims=True)
    for split in _splits(samples, rewards):
        trips = _trips(samples.transitions, split)
        has_two_sides = split.any(axis=-1) & ~split.all(axis=-1)
        for group in (split, ~split):
            inside = np.maximum(np.einsum("...gx,...x->...g", group, visits), _TINY)
            earned = np.einsum("...gx,...x->...g", group, earnings)
            added = (
                np.minimum(
                    inside * (_likely_growth(trips, inside, count - inside, thresholds) - 1),
                    _assumed_time(samples, trips, inside, thresholds),
                )
                * has_two_sides
            )
            # What the group earns is uncertain too, by about a standard error.
            doubt = np.sqrt(inside)
            for extreme in (
                np.where(group, rewards, 1.0).min(axis=-1),
                np.where(group, rewards, 0.0).max(axis=-1),
            ):
                rate = (earned + doubt * extreme) / (inside + doubt)
                yield (total + added * rate) / (count + added)


def _trips(transitions: Floats, split: Flags) -> Floats:
    """Completed round trips between the two sides of each split."""
    sides = split.astype(float), (~split).astype(float)
    there, back = (
        np.einsum("...gy,...gy->...g", source @ transitions, target)
        for source, target in (sides, sides[::-1])
    )
    return np.asarray(np.minimum(there, back))


def _splits(samples: Samples, rewards: Floats) -> Iterator[Flags]:
    """Rows of flags, each of which splits the states in two."""
    yield rewards > rewards[:, None]
    if len(rewards) > 2:
        yield np.eye(len(rewards), dtype=bool)
        # States of like prospects form the regimes that an arm is slowest to leave.
        chains = own_chains(samples)
        laws = stationary_law(chains)
        prospects = advantages(chains, laws, chains @ rewards - (laws @ rewards)[:, None])
        yield prospects[:, None, :] > prospects[:, :, None]


def _likely_growth(trips: Floats, inside: Floats, outside: Floats, thresholds: Floats) -> Floats:
    """After k trips to a group, e^δ times its odds costs 2k·ln cosh(δ/2) in log-likelihood."""
    # Short stays vary less than long ones, so that each trip tells more.
    variability = np.maximum(1 - (trips / inside + trips / np.maximum(outside, _TINY)) / 2, 0.5)
    costs = np.minimum(thresholds * variability / (2 * trips + _TINY), 200.0)
    return np.asarray(np.exp(2 * np.arccosh(np.exp(costs))))


def _assumed_time(samples: Samples, trips: Floats, inside: Floats, thresholds: Floats) -> Floats:
    """Data alone never rule out a rare state that holds an arm for ever; this assumption does."""
    moves = np.einsum("nxy->n", samples.transitions) - np.einsum("nxx->n", samples.transitions)
    stay = np.clip(samples.counts / (1 + moves), *_UNSEEN_STAY)[:, None]
    return np.asarray(np.maximum(stay, inside) * (2 * trips + thresholds / 2))
