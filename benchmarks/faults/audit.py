"""Comparing the log with what clients were told."""

from collections import Counter
from dataclasses import dataclass, field

import orjson

from tests.support.experiments import Json, Trial
from tests.support.servers import wait_until


@dataclass
class Acknowledged:
    """What clients were told about one experiment."""

    trial: Trial
    decisions: list[Json] = field(default_factory=list)
    rewards: dict[tuple[str, str], str] = field(default_factory=dict)


def audit(told: Acknowledged) -> list[str]:
    trial = told.trial
    if "reward_window" in trial.definition:
        wait_until(lambda: trial.total("pending") == 0)
    export = trial.http.get(f"{trial.path}/export", params={"format": "jsonl"}, timeout=600)
    rows = [orjson.loads(line) for line in export.content.splitlines()]
    logged_rewards = {
        (row["decision_id"], row["arm"]): row["late_state"] or row["state"]
        for row in rows
        if row["reported_at"] or row["late_state"]
    }
    issued = Counter((each["id"], arm) for each in told.decisions for arm in each["arms"])
    rounds = sorted(decision["round"] for decision in told.decisions)
    report = trial.report()
    checks = {
        "rounds have a gap or a repeat": rounds == list(range(1, report["round"] + 1)),
        "plays were lost or doubled": Counter((r["decision_id"], r["arm"]) for r in rows) == issued,
        "rewards were lost or made up": logged_rewards == told.rewards,
        "rewards were not learned exactly once": trial.total("observations")
        == len(told.rewards) - report["late"] + report["defaulted"],
    }
    return [fault for fault, holds in checks.items() if not holds]
