"""A client for the markov-bandit service: ask which arms to play, report what they gave."""

from markov_bandit_client.asynchronous import AsyncClient, AsyncExperiment
from markov_bandit_client.blocking import Client, Experiment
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
from markov_bandit_client.fallback import Fallback
from markov_bandit_client.local.settings import Local, LocalStatus
from markov_bandit_client.messages import (
    Decision,
    DecisionRequest,
    Event,
    Observation,
    Receipt,
    Reward,
)
from markov_bandit_client.report import ArmReport, Check, Lift, Report, Verdict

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
    "NotFound",
    "Observation",
    "Paused",
    "Problem",
    "Receipt",
    "Refused",
    "Report",
    "Reward",
    "RewardConflict",
    "Unauthorized",
    "Unavailable",
    "Verdict",
]
