"""The report's checks. Each is a function from a `Review` to its findings."""

from service.core.analysis.checks.arm_down import arm_down
from service.core.analysis.checks.base_rate import base_rate_moves
from service.core.analysis.checks.context_matters import context_matters
from service.core.analysis.checks.heavy_subject import heavy_subject
from service.core.analysis.checks.late_rewards import late_rewards
from service.core.analysis.checks.leader_beaten import leader_beaten
from service.core.analysis.checks.missing_rewards import missing_rewards, only_successes
from service.core.analysis.checks.model import model_fit, model_limits
from service.core.analysis.checks.outlier import outlier
from service.core.analysis.checks.sample_mismatch import sample_mismatch
from service.core.analysis.checks.slow_policy import slow_policy
from service.core.analysis.review import Check

CHECKS: tuple[Check, ...] = (
    # Faults in the data come first, since they may be the cause of the rest.
    missing_rewards,
    only_successes,
    sample_mismatch,
    late_rewards,
    arm_down,
    context_matters,
    leader_beaten,
    outlier,
    heavy_subject,
    model_fit,
    base_rate_moves,
    model_limits,
    slow_policy,
)
