"""The report's checks. Each is a function from a `Review` to its findings."""

from service.core.analysis.checks.guardrails import guardrail_breached, guardrail_unproved
from service.core.analysis.checks.late_rewards import late_rewards
from service.core.analysis.checks.leader import leader_beaten, leader_changed
from service.core.analysis.checks.model import base_rate_moves, model_fit
from service.core.analysis.checks.outlier import outlier
from service.core.analysis.checks.policy import arm_down, context_matters, slow_policy
from service.core.analysis.checks.reporting import (
    missing_rewards,
    only_successes,
    sample_mismatch,
    uneven_reporting,
)
from service.core.analysis.checks.subjects import heavy_subject, shared_subject, uneven_returns
from service.core.analysis.review import Check

CHECKS: tuple[Check, ...] = (
    # Faults in the data come first, since they may be the cause of the rest.
    missing_rewards,
    only_successes,
    uneven_reporting,
    sample_mismatch,
    shared_subject,
    late_rewards,
    arm_down,
    context_matters,
    guardrail_breached,
    leader_beaten,
    leader_changed,
    outlier,
    heavy_subject,
    uneven_returns,
    model_fit,
    guardrail_unproved,
    base_rate_moves,
    slow_policy,
)
