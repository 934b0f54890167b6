"""What the clients of a fault run do, and how the server's books are compared with theirs."""

import uuid
from collections import Counter
from collections.abc import Awaitable, Callable
from random import Random
from typing import Any

import httpx
import orjson

from tests.support.experiments import Json, Trial, reward
from tests.support.servers import wait_until

Write = Callable[[str, Json | None], Awaitable[Any]]
"""Posts a body to one of the experiment's routes until it is answered."""


class Plays:
    """Decisions of two arms, with a reward for one of them."""

    def __init__(self, http: httpx.Client, **options: Any) -> None:
        self.trial = Trial(http, arms=list("abcde"), plays=2, **options)
        self._decisions: list[Json] = []
        self._rewards: dict[tuple[str, str], str] = {}

    async def visit(self, write: Write, random: Random) -> None:
        decision = await write("decisions", None)
        self._decisions.append(decision)
        arm, state = random.choice(decision["arms"]), random.choice(["good", "bad"])
        await write("rewards", {"rewards": [reward(decision, state, arm)]})
        self._rewards[decision["id"], arm] = state

    def checks(self) -> dict[str, bool]:
        trial = self.trial
        if "reward_window" in trial.definition:
            wait_until(lambda: trial.total("pending") == 0)
        export = trial.http.get(f"{trial.path}/export", params={"format": "jsonl"}, timeout=600)
        rows = [orjson.loads(line) for line in export.content.splitlines()]
        plays = Counter((row["decision_id"], row["arm"]) for row in rows)
        rewards = {
            (row["decision_id"], row["arm"]): row["late_state"] or row["state"]
            for row in rows
            if row["reported_at"] or row["late_state"]
        }
        issued = Counter((each["id"], arm) for each in self._decisions for arm in each["arms"])
        rounds = sorted(decision["round"] for decision in self._decisions)
        report = trial.report()
        learned = len(self._rewards) - report["late"] + report["defaulted"]
        return {
            "rounds have a gap or a repeat": rounds == list(range(1, report["round"] + 1)),
            "plays were lost or doubled": plays == issued,
            "rewards were lost or made up": rewards == self._rewards,
            "rewards were not learned exactly once": trial.total("observations") == learned,
        }


class Shop:
    """Visitors enrolled by the server or by upload, their events and a metric, under pruning.

    The log is gone by the end, so the report's totals are checked. An order is worth 1, or `EARLY`
    if it is sent before its decision, so that one total counts both.
    """

    EARLY = 2**20

    def __init__(self, http: httpx.Client) -> None:
        self.trial = Trial(
            http,
            model={"family": "amount"},
            policy={"name": "fixed"},
            unit="subject",
            reward_window={"seconds": 1, "value": 0},
            metrics={"items": {}},
        )
        self._version = self.trial.get("allocation")["version"]
        self._sent: list[tuple[str, Json]] = []
        self._counts = Counter[str]()

    async def visit(self, write: Write, random: Random) -> None:
        subject, counts = uuid.UUID(int=random.getrandbits(128)).hex, self._counts
        if random.random() < 0.3:
            early = {"id": f"early {subject}", "subject": subject, "value": self.EARLY}
            await write("events", {"events": [early]})
            counts["early"] += 1
        requests: list[tuple[str, Json]] = []
        if random.random() < 0.5:
            upload = {"id": subject, "subject": subject, "version": self._version}
            requests += [
                ("assignments", {"assignments": [upload | {"arms": [random.choice("abc")]}]})
            ]
        else:
            await write("decisions", {"subject": subject})
        order = {"id": f"order {subject}", "subject": subject}
        item = {"id": f"item {subject}", "subject": subject, "name": "items"}
        requests += [("events", {"events": [order, item]})]
        for request in requests:
            await write(*request)
        counts["visitors"] += 1
        self._sent += requests
        counts["taken again"] += (await write(*random.choice(self._sent)))["accepted"]
        if random.random() < 0.05:
            counts["pruned"] += (await write("prune", {"older_than_seconds": 0}))["decisions"]

    def checks(self) -> dict[str, bool]:
        trial, counts = self.trial, self._counts

        def early_ones_are_settled() -> bool:
            report = trial.report()
            learned = int(report["total_reward"]) // self.EARLY
            return not report["pending"] and learned + report["unmatched_events"] >= counts["early"]

        wait_until(early_ones_are_settled)
        report, visitors = trial.report(), counts["visitors"]
        early, orders = divmod(int(report["total_reward"]), self.EARLY)
        [metric] = (each for each in report["metrics"] if each["name"] == "items")
        items = round(sum((arm["mean"] or 0) * arm["observations"] for arm in metric["arms"]))
        return {
            "visitors were lost or enrolled twice": report["round"] == visitors,
            "visitors were not learned exactly once": trial.total("observations") == visitors,
            "events were lost or doubled": orders + items + report["late"] == 2 * visitors,
            "waiting events were doubled": early <= counts["early"],
            "a repeated write was taken again": not counts["taken again"],
            "nothing was pruned": counts["pruned"] > 0,
        }
