"""Intervals for the stationary means of Markov arms, whose dynamics are known or learned.

A variance estimated from a few switches is usually too small. So with learned dynamics, intervals
also reach every mean that results when one group of states takes as much more of the arm's time
as its trips to that group leave plausible.
"""

from collections.abc import Iterator

import numpy as np

from service.core.analysis.intervals import Bounds, threshold
from service.core.analysis.sums import Chains, Sums
from service.core.families.base import Family, Floats
from service.core.families.chains import Flags, advantages, stationary_law, streak_factors
from service.core.families.iid import Bernoulli

# How long seldom-seen states are assumed able to hold an arm, in plays: as long as its average
# stay so far, within these limits.
_UNSEEN_STAY = (1_000.0, 10_000.0)
_TINY = 1e-100


def bounds(sums: Sums, miss_rate: float) -> Bounds:
    family = sums.model.family
    return _learned(sums, miss_rate) if family is None else _known(sums, family, miss_rate)


def correlation_times(sums: Sums) -> Floats:
    """For each arm, the factor of 1 or more by which streaks inflate the variance of its mean."""
    family = sums.model.family
    if family is None:
        return sums.chains.streak_factors
    # A short sample sits on an end of the range, where chains are at their least streaky.
    means = with_prior(sums.arms.means, sums.arms.counts, family)[0]
    return np.maximum(family.correlation_times(means), 1.0)


def with_prior(means: Floats, counts: Floats, family: Family) -> tuple[Floats, Floats]:
    """Means and counts of a bounded family, after one streak's worth of its mid-range reward."""
    middle = (family.lowest + family.highest) / 2
    streak = max(_middle_correlation_time(family), 1.0)
    return middle + (means - middle) * (counts / (counts + streak)), counts + streak


def equivalent_tosses(chains: Chains, correlation_times: Floats) -> Floats:
    """How many tosses of a coin would pin its bias down as well as each arm's mean is known."""
    rewards = _unit_rewards(chains)
    # Half an observation at each end keeps a constant arm from seeming to have no variance.
    visits = chains.state_counts.copy()
    visits[:, [rewards.argmin(), rewards.argmax()]] += 0.5
    laws = visits / visits.sum(axis=1, keepdims=True)
    means = laws @ rewards
    spreads = (laws * (rewards - means[:, None]) ** 2).sum(axis=1)
    independent = chains.state_counts.sum(axis=1) / correlation_times
    return np.asarray(independent * means * (laws @ (1 - rewards)) / spreads)


def _middle_correlation_time(family: Family) -> float:
    return float(family.correlation_times(np.array([(family.lowest + family.highest) / 2]))[0])


def _known(sums: Sums, family: Family, miss_rate: float) -> Bounds:
    arms = sums.arms
    times = family.correlation_times(arms.means)
    thresholds = threshold(arms.observations / np.maximum(times, 1.0), miss_rate)
    with np.errstate(divide="ignore", over="ignore"):
        radii = thresholds / arms.counts
    starts = 1 + np.sqrt(2 * thresholds * _harmful_gaps(sums, family, times))
    slack = family.start_up * starts / np.maximum(arms.counts, _TINY)
    return family.bounds(arms.means - slack, -radii), family.bounds(arms.means + slack, radii)


def _harmful_gaps(sums: Sums, family: Family, times: Floats) -> Floats:
    """Lost rewards steady a sticky chain's mean, but each gap restarts a chain that alternates."""
    if not family.start_up:
        return np.zeros(len(times))
    alternates = np.minimum(times, _middle_correlation_time(family)) < 0.999
    gaps = sums.arms.counts - 1 - sums.chains.adjacent.sum(axis=(1, 2))
    return np.asarray(alternates * np.maximum(gaps, 0.0))


def _learned(sums: Sums, miss_rate: float) -> Bounds:
    """A coin's interval at the same precision, widened for what rare switches leave open."""
    arms, chains = sums.arms, sums.chains
    lowest, highest = chains.rewards.min(), chains.rewards.max()
    means = (arms.means - lowest) / (highest - lowest)
    thresholds = threshold(arms.observations, miss_rate)
    tosses = equivalent_tosses(
        chains, np.maximum(streak_factors(_own_chains(chains), _unit_rewards(chains)), 1.0)
    )
    radii = thresholds / np.maximum(tosses, _TINY)
    candidates = np.column_stack(
        [
            Bernoulli().bounds(means, -radii),
            Bernoulli().bounds(means, radii),
            *_reweighted_means(chains, thresholds),
        ]
    )
    ends = np.array([candidates.min(axis=1), candidates.max(axis=1)])
    lows, highs = np.clip(lowest + (highest - lowest) * ends, lowest, highest)
    return np.minimum(lows, arms.means), np.maximum(highs, arms.means)


def _unit_rewards(chains: Chains) -> Floats:
    """The states' rewards, rescaled to run from 0 to 1."""
    return np.asarray((chains.rewards - chains.rewards.min()) / np.ptp(chains.rewards))


def _own_chains(chains: Chains) -> Floats:
    """The chain that each arm's transition counts suggest, made irreducible."""
    visits = chains.state_counts + 1e-9
    moves = chains.transitions + 0.5 * (visits / visits.sum(axis=1, keepdims=True))[:, None, :]
    return np.asarray(moves / moves.sum(axis=2, keepdims=True))


def _reweighted_means(chains: Chains, thresholds: Floats) -> Iterator[Floats]:
    """Means from 0 to 1, in blocks with a row for each arm and a column for each group."""
    rewards, visits = _unit_rewards(chains), chains.state_counts + _TINY
    earnings, thresholds = visits * rewards, thresholds[:, None]
    count, total = visits.sum(axis=1, keepdims=True), earnings.sum(axis=1, keepdims=True)
    for split in _splits(chains, rewards):
        trips = _trips(chains.transitions, split)
        has_two_sides = split.any(axis=-1) & ~split.all(axis=-1)
        for group in (split, ~split):
            inside = np.maximum(np.einsum("...gx,...x->...g", group, visits), _TINY)
            earned = np.einsum("...gx,...x->...g", group, earnings)
            added = (
                np.minimum(
                    inside * (_likely_growth(trips, inside, count - inside, thresholds) - 1),
                    _assumed_time(chains, trips, inside, thresholds),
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


def _splits(chains: Chains, rewards: Floats) -> Iterator[Flags]:
    """Rows of flags, each of which splits the states in two."""
    yield rewards > rewards[:, None]
    if len(rewards) > 2:
        yield np.eye(len(rewards), dtype=bool)
        # States of like prospects form the regimes that an arm is slowest to leave.
        moves = _own_chains(chains)
        laws = stationary_law(moves)
        prospects = advantages(moves, laws, moves @ rewards - (laws @ rewards)[:, None])
        yield prospects[:, None, :] > prospects[:, :, None]


def _likely_growth(trips: Floats, inside: Floats, outside: Floats, thresholds: Floats) -> Floats:
    """After k trips to a group, e^δ times its odds costs 2k·ln cosh(δ/2) in log-likelihood."""
    # Short stays vary less than long ones, so that each trip tells more.
    variability = np.maximum(1 - (trips / inside + trips / np.maximum(outside, _TINY)) / 2, 0.5)
    costs = np.minimum(thresholds * variability / (2 * trips + _TINY), 200.0)
    return np.asarray(np.exp(2 * np.arccosh(np.exp(costs))))


def _assumed_time(chains: Chains, trips: Floats, inside: Floats, thresholds: Floats) -> Floats:
    """Data alone never rule out a rare state that holds an arm for ever; this assumption does."""
    moves = np.einsum("nxy->n", chains.transitions) - np.einsum("nxx->n", chains.transitions)
    stay = np.clip(chains.state_counts.sum(axis=1) / (1 + moves), *_UNSEEN_STAY)[:, None]
    return np.asarray(np.maximum(stay, inside) * (2 * trips + thresholds / 2))
