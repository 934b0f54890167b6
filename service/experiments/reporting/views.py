"""Experiments and decisions as clients see them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from service.experiments.experiment import Catalogue, Settings
from service.experiments.outcomes import Outcome
from service.experiments.records import DecisionRecord, Play, RewardRecord, timestamp


@dataclass(frozen=True, slots=True)
class LogPage:
    """Consecutive decisions, with all that was reported for them."""

    decisions: list[DecisionRecord]
    rewards: dict[Play, RewardRecord]
    late: dict[Play, RewardRecord]
    settled_round: int

    def is_open(self, decision: DecisionRecord) -> bool:
        """Whether it has a reward window that is yet to close."""
        return decision.deadline is not None and decision.round > self.settled_round

    def result(self, catalogue: Catalogue, play: Play) -> tuple[str, Outcome | None]:
        """The play's status, and its outcome unless it is pending."""
        if (record := self.rewards.get(play)) is not None:
            return ("skipped" if record.value is None else "reported"), record.outcome
        if play[1] <= self.settled_round:
            return "defaulted", catalogue.default_outcome
        return "pending", None


def describe_experiment(settings: Settings, round_: int) -> dict[str, Any]:
    names = settings.arm_names
    view: dict[str, Any] = settings.definition.model_dump()
    view |= {
        "arms": list(names),
        "retired_arms": [names[position] for position in sorted(settings.retired)],
        "policy": settings.policy.model_dump(),
        "description": settings.description,
        "status": settings.status,
        "round": round_,
        "created_at": timestamp(settings.created_at),
        "warnings": settings.model_warnings,
    }
    if "delta" in view["policy"]:
        view["policy"]["delta"] *= settings.policy_arms / (len(names) - len(settings.retired))
    for row in view["model"].get("transitions") or ():
        total = math.fsum(row)
        row[:] = [probability / total for probability in row]
    return view


def describe_decision(catalogue: Catalogue, decision: DecisionRecord) -> dict[str, Any]:
    names = catalogue.settings.arm_names
    arms = [names[position] for position in decision.arms]
    return {
        "id": catalogue.decision_id(decision),
        "round": decision.round,
        "arms": arms,
        "explored": arms[-1] if decision.explored else None,
        "holdout": decision.holdout,
        "created_at": timestamp(decision.created_at),
    }


def describe_logged_decision(
    catalogue: Catalogue, page: LogPage, decision: DecisionRecord
) -> dict[str, Any]:
    plays = list(describe_plays(catalogue, page, decision))
    return describe_decision(catalogue, decision) | {
        "deadline": decision.deadline and timestamp(decision.deadline),
        "rewards": [play for play in plays if play["status"] != "pending"],
        "pending": [play["arm"] for play in plays if play["status"] == "pending"],
    }


def describe_plays(
    catalogue: Catalogue, page: LogPage, decision: DecisionRecord
) -> Iterator[dict[str, Any]]:
    for slot, arm in enumerate(decision.arms):
        play = (arm, decision.round)
        status, outcome = page.result(catalogue, play)
        record, late = page.rewards.get(play), page.late.get(play)
        yield {
            "slot": slot,
            "arm": catalogue.settings.arm_names[arm],
            "status": status,
            **catalogue.outcomes.describe(outcome),
            "reported_at": record and timestamp(record.reported_at),
            "late": late and catalogue.outcomes.describe(late.outcome),
        }
