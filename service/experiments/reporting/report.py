"""What an experiment has learned, as clients see it."""

import math
from array import array
from dataclasses import asdict
from typing import Any

import numpy as np

from service.core.analysis.expected_loss import expected_loss
from service.core.analysis.intervals import correlation_times, intervals
from service.core.analysis.lift import Lift, lift
from service.core.analysis.model_check import expected_transitions
from service.core.analysis.ranking import ranking
from service.core.bandit import Bandit
from service.core.policies.base import exploration_budget
from service.core.policies.round_robin import DEFAULT_LOGLOG_WEIGHT
from service.experiments.experiment import Experiment
from service.experiments.refusals import invalid
from service.experiments.reporting.checks import checks
from service.experiments.schemas.models import MarkovModel


def report(experiment: Experiment) -> dict[str, Any]:
    bandit, settings = experiment.bandit, experiment.settings
    frozen = [position for position in settings.frozen_order if position not in settings.retired]
    leaders = list(dict.fromkeys(frozen + ranking(bandit)))[: bandit.plays]
    estimates = zip(_upper_bounds(experiment), intervals(bandit), strict=True)
    return {
        "key": settings.definition.key,
        "status": settings.status,
        "round": bandit.round,
        "leaders": [settings.arm_names[position] for position in leaders],
        "expected_loss": expected_loss(bandit, leaders),
        "total_reward": math.fsum(arm.evidence.lifetime.total for arm in bandit.arms),
        "lift": asdict(_lift(experiment)) if settings.definition.holdout else None,
        "pending": sum(arm.pending for arm in bandit.arms),
        "late": experiment.progress.late,
        "defaulted": experiment.progress.defaulted,
        "warnings": list(checks(experiment)),
        "arms": [
            _describe_arm(experiment, position, bound, interval)
            for position, (bound, interval) in enumerate(estimates)
        ],
    }


def compare_transitions(experiment: Experiment, name: str) -> dict[str, Any]:
    position = experiment.positions.get(name)
    if position is None:
        raise invalid("#/name", f"the experiment has no arm {name!r}")
    bandit = experiment.bandit
    adjacent = bandit.arms[position].evidence.adjacent
    return {
        "name": name,
        "adjacent_transition_counts": _rows(adjacent) if adjacent else None,
        "model_transitions": expected_transitions(bandit, position),
    }


def _describe_arm(
    experiment: Experiment,
    position: int,
    upper_bound: float | None,
    interval: tuple[float, float] | None,
) -> dict[str, Any]:
    arm = experiment.bandit.arms[position]
    lifetime = arm.evidence.lifetime
    is_markov = isinstance(experiment.definition.model, MarkovModel)
    return {
        "name": experiment.settings.arm_names[position],
        "status": "active" if arm.usage.active else "retired",
        "plays": arm.usage.plays,
        "observations": int(lifetime.count),
        "effective_observations": experiment.bandit.effective_observations(arm),
        "skipped": arm.evidence.skipped,
        "pending": arm.pending,
        "mean": arm.evidence.weighted.mean if lifetime.count else None,
        "lifetime_mean": lifetime.mean if lifetime.count else None,
        "upper_bound": upper_bound if lifetime.count else None,
        "interval": interval,
        "state_counts": list(map(int, lifetime.state_counts)) if is_markov else None,
        "transition_counts": _rows(lifetime.transitions) if is_markov else None,
    }


def _rows(counts: "array[float]") -> list[list[int]]:
    cells, states = list(map(int, counts)), math.isqrt(len(counts))
    return [cells[start : start + states] for start in range(0, len(cells), states)]


def _upper_bounds(experiment: Experiment) -> list[float | None]:
    bandit = experiment.bandit
    family = bandit.model.family
    if family is None:
        return [None] * len(bandit.arms)
    loglog_weight = getattr(experiment.settings.policy, "loglog_weight", DEFAULT_LOGLOG_WEIGHT)
    budget = exploration_budget(bandit.clock(), loglog_weight)
    means = np.array([arm.evidence.weighted.mean for arm in bandit.arms])
    radii = [budget / count if count else math.inf for count in _effective_observations(bandit)]
    bounds = family.bounds(means, np.array(radii)).tolist()
    return [bound if math.isfinite(bound) else None for bound in bounds]


def _effective_observations(bandit: Bandit) -> list[float]:
    return [bandit.effective_observations(arm) for arm in bandit.arms]


def _lift(experiment: Experiment) -> Lift:
    bandit, holdout = experiment.bandit, experiment.definition.holdout
    assert holdout is not None
    times = correlation_times(bandit)
    control = [experiment.positions[name] for name in holdout.arms or experiment.positions]
    weights = [1 + arm.evidence.lifetime.count for arm in bandit.arms]
    streaks = float(np.average(times, weights=weights)), float(times[control].mean())
    rewards = bandit.model.rewards
    reward_range = max(rewards) - min(rewards) if rewards else None
    return lift(*experiment.progress.groups, bandit.plays, reward_range, streaks)
