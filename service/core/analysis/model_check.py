"""Finds arms whose observed transitions no member of the model's family explains."""

import math

import numpy as np

from service.core.analysis.sums import Sums
from service.core.families.base import Family, Floats
from service.core.families.chains import log_likelihoods, rival_log_likelihoods
from service.core.families.markov import MarkovFamily

FALSE_ALARM_RATE = 0.001  # For all arms and all looks together.
_NEGLIGIBLE_MISFIT = 0.002  # In nats a switch: a switching rate that is off by about 6%.


def contradicted_arms(sums: Sums) -> list[int]:
    """Active arms that contradict the model beyond doubt, and by enough to matter."""
    family = sums.model.family
    if family is None or not sums.model.has_states:
        return []
    arms, rewards, counts = sums.arms, sums.chains.rewards, sums.chains.adjacent
    suspects = np.flatnonzero(counts.any(axis=(1, 2)) & arms.active)
    if not len(suspects):
        return []
    counts, means = counts[suspects], arms.means[suspects]
    members = _members(family, means)
    switches = (counts.sum(axis=2) - counts.max(axis=2)).sum(axis=1)
    needed = math.log(len(arms.active) / FALSE_ALARM_RATE) + _NEGLIGIBLE_MISFIT * switches
    to_beat = rival_log_likelihoods(counts, members) - needed
    guilty = log_likelihoods(counts, members) < to_beat
    # Gaps, and a sample's first and last states, pull its mean away from the likeliest member's.
    visits = counts.sum(axis=1) + counts.sum(axis=2)
    adjacent_means = visits @ rewards / visits.sum(axis=1)
    slack = (family.start_up + np.ptp(rewards)) / np.maximum(arms.counts[suspects], 1)
    for other_means in (adjacent_means, means + slack / 2, means - slack / 2):
        if guilty.any():
            members = _members(family, other_means[guilty])
            guilty[guilty] = log_likelihoods(counts[guilty], members) < to_beat[guilty]
    return [int(position) for position in suspects[guilty]]


def expected_transitions(sums: Sums, position: int) -> list[list[float]] | None:
    """The family's member at that arm's mean, if the model has one and the arm a mean."""
    family, mean = sums.model.family, float(sums.arms.means[position])
    if family is None or not sums.model.has_states or not sums.arms.observations[position]:
        return None
    if isinstance(family, MarkovFamily) and family.lowest < mean < family.highest:
        member = family.member_with_mean(mean)
    else:
        member = _members(family, np.array([mean]))[0]
    return [row.tolist() for row in member]


def _members(family: Family, means: Floats) -> Floats:
    if isinstance(family, MarkovFamily):
        return family.nearest_members(means)
    # The only other family with states is Bernoulli, whose chains have equal rows.
    rows = np.clip(np.column_stack([1 - means, means]), 0.0, 1.0)
    return np.stack([rows, rows], axis=1)
