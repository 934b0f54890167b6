"""A client for the markov-bandit service: ask which arms to play, report what they gave."""

from markov_bandit_client.client import AsyncClient, AsyncExperiment, Client, Experiment
from markov_bandit_client.errors import (
    BanditError,
    Busy,
    Conflict,
    FieldError,
    Forbidden,
    InvalidRequest,
    NotFound,
    Paused,
    Problem,
    Refused,
    RewardConflict,
    Unauthorized,
    Unavailable,
)
from markov_bandit_client.local.decider import Local
from markov_bandit_client.messages import (
    Decision,
    DecisionRequest,
    Event,
    LocalStatus,
    Observation,
    Receipt,
    Reward,
)
from markov_bandit_client.operations import Fallback
from markov_bandit_client.report import (
    ArmReport,
    Check,
    Lift,
    MetricReport,
    Report,
    SegmentReport,
    Verdict,
)

__all__ = [
    "ArmReport",
    "AsyncClient",
    "AsyncExperiment",
    "BanditError",
    "Busy",
    "Check",
    "Client",
    "Conflict",
    "Decision",
    "DecisionRequest",
    "Event",
    "Experiment",
    "Fallback",
    "FieldError",
    "Forbidden",
    "InvalidRequest",
    "Lift",
    "Local",
    "LocalStatus",
    "MetricReport",
    "NotFound",
    "Observation",
    "Paused",
    "Problem",
    "Receipt",
    "Refused",
    "Report",
    "Reward",
    "RewardConflict",
    "SegmentReport",
    "Unauthorized",
    "Unavailable",
    "Verdict",
]
