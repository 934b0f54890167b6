"""What an experiment has learned, as clients see it."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from service.core.analysis.lift import Lift, lift, live_totals, over_even_split
from service.core.analysis.model_check import expected_transitions
from service.core.analysis.sums import Finding, Setting
from service.core.assessment import Assessment, sums_of
from service.core.statistics.reporting import Reporting
from service.experiments.commands.learning import holdout_groups
from service.experiments.experiment import Experiment
from service.experiments.records import SECOND, timestamp
from service.experiments.refusals import invalid
from service.experiments.reporting.arms import count_rows, describe_arms
from service.experiments.reporting.context import context_section
from service.experiments.reporting.metrics import Scorecard
from service.experiments.reporting.trade_off import trade_off_findings, trade_off_section


def assess(experiment: Experiment, now: int = 0, scorecard: Scorecard | None = None) -> Assessment:
    """As of `now`, or else of the experiment's last write."""
    scorecard = scorecard or Scorecard(experiment)
    settings, default = experiment.settings, experiment.default_outcome
    limits = [Finding("model-limits", text) for text in settings.model_warnings]
    setting = Setting(
        arm_names=settings.arm_names,
        tolerance=settings.definition.tolerance,
        counts_subjects=settings.definition.unit == "subject",
        most_visits=experiment.progress.most_visits,
        findings=[*limits, *trade_off_findings(experiment)],
        breached=scorecard.arms_whose_guardrails("breached"),
        unproved=scorecard.arms_whose_guardrails("unknown"),
        cells=scorecard.adjusted_reward(),
        frozen=settings.frozen_order,
        window=settings.definition.window_seconds,
        now=max(now, experiment.progress.clock),
        name_decision=experiment.own_id,
    )
    if default is not None and default[1] is not None:
        setting = replace(setting, default_score=experiment.outcomes.score(default[0], default[1]))
    return Assessment(experiment.bandit, setting)


def report(experiment: Experiment, now: int = 0) -> dict[str, Any]:
    bandit, settings, progress = experiment.bandit, experiment.settings, experiment.progress
    scorecard = Scorecard(experiment)
    assessment, model = assess(experiment, now, scorecard), bandit.model
    estimates, total = assessment.estimates, math.fsum(assessment.sums.arms.totals)
    slots = estimates.slot_weights.tolist() if model.slots else None
    arms = describe_arms(experiment, assessment)
    live, gain = live_totals(estimates), over_even_split(estimates)
    return {
        "key": settings.definition.key,
        "status": settings.status,
        "round": bandit.round,
        "leaders": leader_names(assessment),
        "verdict": asdict(assessment.verdict) | {"remaining": _remaining(experiment, assessment)},
        "advised_policy": assessment.advised_policy,
        "expected_loss": assessment.expected_loss,
        "total_reward": model.sign * total + 0.0,
        "reward_so_far": math.fsum(arm["reward_so_far"] for arm in arms),
        "live_reward": live and model.sign * math.fsum(live[1]) + 0.0,
        "over_even_split": gain and asdict(gain),
        "lift": asdict(_lift(experiment, assessment)) if settings.definition.holdout else None,
        "pending": sum(arm.pending for arm in bandit.arms),
        "late": progress.late,
        "ignored": progress.ignored,
        "defaulted": progress.defaulted,
        "unmatched_events": progress.unmatched_events,
        "last_decision_at": progress.last_decision_at and timestamp(progress.last_decision_at),
        "last_reward_at": progress.last_reward_at and timestamp(progress.last_reward_at),
        "next_result_at": _next_result_at(experiment),
        "slot_weights": slots,
        "checks": [asdict(finding) for finding in assessment.findings],
        "warnings": [finding.text for finding in assessment.findings],
        "context": context_section(experiment),
        "trade_off": trade_off_section(experiment),
        "metrics": scorecard.describe(assessment),
        "arms": arms,
    }


def leader_names(assessment: Assessment) -> list[str]:
    """None is shown as leading on no evidence, unless it is being served as a leader."""
    if (
        not assessment.setting.frozen
        and not assessment.sums.arms.observations[assessment.order].any()
    ):
        return []
    return [assessment.setting.arm_names[position] for position in assessment.leaders]


def compare_transitions(experiment: Experiment, name: str) -> dict[str, Any]:
    position = experiment.positions.get(name)
    if position is None:
        raise invalid("#/name", f"the experiment has no arm {name!r}")
    bandit = experiment.bandit
    adjacent = bandit.arms[position].evidence.adjacent
    return {
        "name": name,
        "adjacent_transition_counts": count_rows(adjacent) if adjacent else None,
        "model_transitions": expected_transitions(sums_of(bandit), position),
    }


def _remaining(experiment: Experiment, assessment: Assessment) -> dict[str, Any] | None:
    if (decisions := assessment.remaining) is None:
        return None
    bandit, last = experiment.bandit, experiment.progress.last_decision_at
    marks = [mark for mark in bandit.statistic(Reporting).marks if 0 < mark[0] < bandit.round]
    if not marks or last is None or last <= marks[0][1]:
        return {"decisions": decisions, "seconds": None}
    pace = (last - marks[0][1]) / SECOND / (bandit.round - marks[0][0])
    return {"decisions": decisions, "seconds": decisions * pace}


def _next_result_at(experiment: Experiment) -> str | None:
    stretch = experiment.progress.windows.next_due()
    if stretch is None or stretch.dropped_at is not None or experiment.definition.learns_early:
        return None
    return timestamp(stretch.due_at)


def _lift(experiment: Experiment, assessment: Assessment) -> Lift:
    model, holdout = assessment.model, experiment.definition.holdout
    assert holdout is not None
    times = assessment.estimates.streak_factors
    held_out = [experiment.positions[name] for name in holdout.arms or experiment.positions]
    weights = 1 + assessment.sums.arms.observations
    streaks = float(np.average(times, weights=weights)), float(times[held_out].mean())
    lowest, highest = sorted(model.sign * end for end in model.score_range)
    strata = holdout_groups(experiment)
    return lift(strata, experiment.bandit.plays, (lowest, highest), streaks)
