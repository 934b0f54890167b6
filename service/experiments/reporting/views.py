"""Experiments and decisions as clients see them."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from service.experiments.enrolment import UNENROLLED_ID, Reason
from service.experiments.experiment import Catalogue, Settings
from service.experiments.log_page import LogPage
from service.experiments.records import (
    ChangeRecord,
    DecisionRecord,
    timestamp,
    unpack_arms,
)
from service.experiments.revising import policy_in_force
from service.experiments.schemas.definition import BY_ARM


def describe_experiment(settings: Settings, round_: int) -> dict[str, Any]:
    names = settings.arm_names
    view: dict[str, Any] = settings.definition.model_dump() | {
        "policy": policy_in_force(settings),
        "retired_arms": [names[arm] for arm in sorted(settings.retired)],
        "retired_for": {names[arm]: why.reason for arm, why in settings.retired_for.items()},
        "status": settings.status,
        "winners": [names[arm] for arm in settings.winners] or None,
        "round": round_,
        "created_at": timestamp(settings.created_at),
        "warnings": settings.model_warnings,
    }
    for row in view["model"].get("transitions") or ():
        total = math.fsum(row)
        row[:] = [probability / total for probability in row]
    return view


def live_definition(settings: Settings) -> dict[str, Any]:
    """In the form that PUT takes, so without the arms that a person has retired."""
    left_out = {settings.arm_names[arm] for arm in settings.retired - settings.retired_for.keys()}
    view = settings.definition.model_dump(exclude_none=True)
    view["arms"] = [name for name in settings.arm_names if name not in left_out]
    view["policy"] = {k: v for k, v in policy_in_force(settings).items() if v is not None}
    for field in BY_ARM:
        if isinstance(by_arm := view.get(field), dict):
            view[field] = {name: entry for name, entry in by_arm.items() if name not in left_out}
    return view


def describe_decisions(
    catalogue: Catalogue, decisions: Iterable[DecisionRecord]
) -> list[dict[str, Any]]:
    name_of, has_payloads = catalogue.definition.arms.__getitem__, catalogue.definition.payloads
    return [
        {
            "id": each.client_id or catalogue.own_id(each.round, each.created_at),
            "round": each.round,
            "arms": (arms := list(map(name_of, each.arms))),
            "explored": arms[-1] if each.explored else None,
            "holdout": each.holdout,
            "propensities": each.propensities,
            "created_at": timestamp(each.created_at),
            "enrolled": True,
            "reason": None,
            "payloads": _payloads(catalogue, arms) if has_payloads else None,
        }
        for each in decisions
    ]


def describe_unenrolled(
    catalogue: Catalogue, positions: list[int], reason: Reason, now: int
) -> dict[str, Any]:
    arms = [catalogue.definition.arms[arm] for arm in positions]
    return {
        "id": UNENROLLED_ID,
        "round": None,
        "arms": arms,
        "explored": None,
        "holdout": False,
        "propensities": None,
        "created_at": timestamp(now),
        "enrolled": False,
        "reason": reason,
        "payloads": _payloads(catalogue, arms),
    }


def _payloads(catalogue: Catalogue, arms: list[str]) -> list[Any] | None:
    payloads = catalogue.definition.payloads
    return [payloads.get(name) for name in arms] if payloads else None


def describe_logged_decision(
    catalogue: Catalogue, page: LogPage, decision: DecisionRecord
) -> dict[str, Any]:
    plays = list(describe_plays(catalogue, page, decision))
    names, context = catalogue.settings.arm_names, page.contexts.get(decision.round)
    return describe_decisions(catalogue, [decision])[0] | {
        "payloads": None,  # Those that it carried are not logged.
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
        **{
            field: change.detail.get(field) for field in ("by", "arms", "reason", "before", "after")
        },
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
