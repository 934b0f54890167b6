"""What an experiment has learned, as clients see it."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from service.core.analysis.intervals import correlation_times
from service.core.analysis.lift import Lift, lift
from service.core.analysis.model_check import expected_transitions
from service.core.analysis.review import Setting
from service.core.analysis.verdict import Assessment
from service.experiments.experiment import Experiment
from service.experiments.records import timestamp
from service.experiments.refusals import invalid
from service.experiments.reporting.arms import count_rows, describe_arms
from service.experiments.reporting.context import context_section


def assess(experiment: Experiment, now: int = 0) -> Assessment:
    """As of `now`, or else of the experiment's last write."""
    settings, default = experiment.settings, experiment.default_outcome
    setting = Setting(
        arm_names=settings.arm_names,
        model_warnings=settings.model_warnings,
        frozen=settings.frozen_order,
        window=settings.options.window_seconds,
        now=max(now, experiment.progress.clock),
        name_decision=experiment.own_id,
    )
    if default is not None and default[1] is not None:
        setting = replace(setting, default_score=experiment.outcomes.score(default[0], default[1]))
    return Assessment(experiment.bandit, setting)


def report(experiment: Experiment, now: int = 0) -> dict[str, Any]:
    bandit, settings, progress = experiment.bandit, experiment.settings, experiment.progress
    assessment, model = assess(experiment, now), bandit.model
    total = math.fsum(arm.evidence.lifetime.total for arm in bandit.arms)
    slots = assessment.estimates.compared.slots.weights.tolist() if model.slots else None
    return {
        "key": settings.definition.key,
        "status": settings.status,
        "round": bandit.round,
        "leaders": [settings.arm_names[position] for position in assessment.leaders],
        "verdict": asdict(assessment.verdict),
        "expected_loss": assessment.expected_loss,
        "total_reward": model.sign * total + 0.0,
        "lift": asdict(_lift(experiment)) if settings.definition.holdout else None,
        "pending": sum(arm.pending for arm in bandit.arms),
        "late": progress.late,
        "defaulted": progress.defaulted,
        "unmatched_events": progress.unmatched_events,
        "last_decision_at": progress.last_decision_at and timestamp(progress.last_decision_at),
        "last_reward_at": progress.last_reward_at and timestamp(progress.last_reward_at),
        "slot_weights": slots,
        "checks": [asdict(finding) for finding in assessment.findings],
        "warnings": [finding.text for finding in assessment.findings],
        "context": context_section(experiment),
        "arms": describe_arms(experiment, assessment),
    }


def compare_transitions(experiment: Experiment, name: str) -> dict[str, Any]:
    position = experiment.positions.get(name)
    if position is None:
        raise invalid("#/name", f"the experiment has no arm {name!r}")
    bandit = experiment.bandit
    adjacent = bandit.arms[position].evidence.adjacent
    return {
        "name": name,
        "adjacent_transition_counts": count_rows(adjacent) if adjacent else None,
        "model_transitions": expected_transitions(bandit, position),
    }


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
