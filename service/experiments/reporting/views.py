"""Experiments and decisions as clients see them."""

import math
from collections.abc import Iterator
from typing import Any

import orjson

from service.experiments.experiment import Catalogue, Settings
from service.experiments.log_page import LogPage
from service.experiments.records import (
    ChangeRecord,
    DecisionRecord,
    timestamp,
    unpack_arms,
)


def describe_experiment(settings: Settings, round_: int) -> dict[str, Any]:
    names, options = settings.arm_names, settings.options
    view: dict[str, Any] = settings.definition.model_dump()
    view |= {
        "arms": list(names),
        "retired_arms": [names[position] for position in sorted(settings.retired)],
        "policy": settings.policy.model_dump(),
        "min_share": options.min_share,
        "max_share": options.max_share,
        "max_pending": options.max_pending,
        "arm_features": {names[arm]: known for arm, known in settings.arm_features.items()} or None,
        "description": settings.description,
        "status": settings.status,
        "round": round_,
        "created_at": timestamp(settings.created_at),
        "warnings": settings.model_warnings,
    }
    if view["reward_window"] is not None:
        view["reward_window"]["seconds"] = options.window_seconds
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
        "propensities": decision.propensities,
        "created_at": timestamp(decision.created_at),
    }


def describe_logged_decision(
    catalogue: Catalogue, page: LogPage, decision: DecisionRecord
) -> dict[str, Any]:
    plays = list(describe_plays(catalogue, page, decision))
    names, context = catalogue.settings.arm_names, page.contexts.get(decision.round)
    return describe_decision(catalogue, decision) | {
        "source": decision.source,
        "version": decision.version,
        "exclude": [names[arm] for arm in sorted(unpack_arms(decision.excluded))],
        "context": context and orjson.loads(context),
        "deadline": decision.deadline and timestamp(decision.deadline),
        "rewards": [play for play in plays if play["status"] != "pending"],
        "pending": [play["arm"] for play in plays if play["status"] == "pending"],
    }


def describe_change(change: ChangeRecord) -> dict[str, Any]:
    return {
        "round": change.round,
        "at": timestamp(change.created_at),
        "kind": change.kind,
        **{field: change.detail.get(field) for field in ("arms", "before", "after")},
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
