"""The report's figures for each arm, turned from scores back into the user's units."""

import math
from array import array
from typing import Any

import numpy as np

from service.core.analysis.comparison import Interval
from service.core.analysis.estimates import Estimates
from service.core.assessment import Assessment
from service.core.policies.base import exploration_budget
from service.core.policies.round_robin import DEFAULT_LOGLOG_WEIGHT
from service.experiments.experiment import Experiment
from service.experiments.window_statistics import OpenRewards


def describe_arms(experiment: Experiment, assessment: Assessment) -> list[dict[str, Any]]:
    bandit, sums, estimates = experiment.bandit, assessment.sums, assessment.estimates
    sign, is_markov = bandit.model.sign, bandit.model.is_markov
    bounds, intervals = _upper_bounds(experiment, estimates), estimates.plain_intervals()
    adjusted, probabilities = _adjusted(estimates), assessment.probabilities.tolist()
    current, counts = sums.policy.current, sums.arms.counts.tolist()
    waiting = bandit.statistic(OpenRewards) if experiment.definition.reward_window else None

    def ends(interval: Interval | None) -> list[float] | None:
        return sorted(sign * end + 0.0 for end in interval) if interval else None

    views = []
    for position, arm in enumerate(bandit.arms):
        lifetime, late = arm.evidence.lifetime, sums.lateness.get(position)
        scores = {
            "mean": arm.evidence.weighted.mean,
            "lifetime_mean": lifetime.mean,
            "upper_bound": bounds[position],
            "adjusted_mean": adjusted[position][0],
            "current_mean": current[position] if current else None,
        }
        views.append(
            {
                "name": experiment.settings.arm_names[position],
                "status": "active" if arm.usage.active else "retired",
                "plays": arm.usage.plays,
                "observations": int(lifetime.count),
                "effective_observations": counts[position],
                "skipped": arm.evidence.skipped,
                "pending": arm.pending,
                "reward_so_far": sign * lifetime.total
                + (waiting.total(position) if waiting else 0.0),
                "late_reward": sign * late.total + 0.0 if late else 0.0,
                **{
                    name: sign * score + 0.0 if lifetime.count and score is not None else None
                    for name, score in scores.items()
                },
                "interval": ends(intervals[position]),
                "adjusted_interval": ends(adjusted[position][1]),
                "probability_best": probabilities[position],
                "state_counts": list(map(int, lifetime.state_counts)) if is_markov else None,
                "transition_counts": count_rows(lifetime.transitions) if is_markov else None,
            }
        )
    return views


def count_rows(counts: "array[float]") -> list[list[int]]:
    cells, states = list(map(int, counts)), math.isqrt(len(counts))
    return [cells[start : start + states] for start in range(0, len(cells), states)]


def _adjusted(estimates: Estimates) -> list[tuple[float, Interval | None]]:
    """A moving arm's long-run mean takes the adjusted one's place, and stretches its interval."""
    figures = list(zip(estimates.adjusted.tolist(), estimates.adjusted_intervals(), strict=True))
    for position, mean in enumerate(estimates.sums.policy.long_run or ()):
        if mean is not None:
            ends = figures[position][1]
            figures[position] = mean, ends and (min(ends[0], mean), max(ends[1], mean))
    return figures


def _upper_bounds(experiment: Experiment, estimates: Estimates) -> list[float | None]:
    bandit, arms = experiment.bandit, estimates.sums.arms
    if bandit.model.family is None:
        return [None] * len(bandit.arms)
    loglog_weight = getattr(experiment.settings.policy, "loglog_weight", DEFAULT_LOGLOG_WEIGHT)
    budget = exploration_budget(bandit.clock(), loglog_weight)
    radii = [budget / count if count else math.inf for count in arms.counts.tolist()]
    bounds = bandit.model.family.bounds(arms.means, np.array(radii)).tolist()
    return [bound if math.isfinite(bound) else None for bound in bounds]
