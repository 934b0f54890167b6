"""The shapes of answers. The OpenAPI document shows them, and tests hold the routes to them."""

from service.api.responses.experiments import Experiment, ExperimentPage, HistoryReceipt
from service.api.responses.log import (
    DecisionPage,
    LoggedDecision,
    LoggedReward,
    Outcome,
    PruneReceipt,
)
from service.api.responses.operation import Caller, Health
from service.api.responses.report import (
    ArmReport,
    ArmTransitions,
    Lift,
    Report,
    Timeline,
    TimelineArm,
    TimelinePoint,
)
from service.api.responses.traffic import Decision, DecisionBatch, RewardReceipt

__all__ = [
    "ArmReport",
    "ArmTransitions",
    "Caller",
    "Decision",
    "DecisionBatch",
    "DecisionPage",
    "Experiment",
    "ExperimentPage",
    "Health",
    "HistoryReceipt",
    "Lift",
    "LoggedDecision",
    "LoggedReward",
    "Outcome",
    "PruneReceipt",
    "Report",
    "RewardReceipt",
    "Timeline",
    "TimelineArm",
    "TimelinePoint",
]
