"""Kills servers and restarts PostgreSQL under concurrent clients, and then audits the log.

    python -m benchmarks.faults [--kills 50] [--writes 100000] [--database sqlite]

Clients retry until they are answered, with idempotency keys. A supervisor starts each killed
server again, as an orchestrator would, and does nothing else.
"""

import asyncio
import random
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

import httpx
import orjson
import typer

from tests.support.experiments import Json, Trial, reward
from tests.support.postgres import Postgres
from tests.support.servers import Server, run_command, wait_until

CLIENTS = 16
PLAYS = 2
KILLS_PER_DATABASE_CRASH = 5
RECOVERY_SECONDS = 60


@dataclass
class Acknowledged:
    """What clients were told about one experiment."""

    trial: Trial
    decisions: list[Json] = field(default_factory=list)
    rewards: dict[tuple[str, str], str] = field(default_factory=dict)


@dataclass
class Outcome:
    writes: int = 0
    retries: int = 0
    kills: int = 0
    database_crashes: int = 0
    faults: list[str] = field(default_factory=list)


class Run:
    def __init__(self, servers: list[Server], postgres: Postgres | None, seed: int) -> None:
        self._servers, self._postgres = servers, postgres
        self._random = random.Random(seed)
        self._finished = False
        self.outcome = Outcome()
        window = {"seconds": 0.5, "state": "bad"}
        options: list[Json] = [{}, {"reward_window": window, "policy": {"name": "thompson"}}]
        self._experiments = [
            Acknowledged(Trial(servers[0].http, arms=list("abcde"), plays=PLAYS, **each))
            for each in options
        ]

    async def go(self, kills: int, writes: int) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(CLIENTS):
                tasks.create_task(self._client())
            for kill in range(1, kills + 1):
                await self._after_writes(writes * kill // kills)
                await asyncio.to_thread(self._break_something)
            await self._after_writes(self.outcome.writes + CLIENTS)
            self._finished = True

    async def _after_writes(self, writes: int) -> None:
        while self.outcome.writes < writes:
            await asyncio.sleep(self._random.uniform(0, 0.05))

    def _break_something(self) -> None:
        if self._postgres and self.outcome.kills % KILLS_PER_DATABASE_CRASH == 0:
            self._postgres.crash()
            self._postgres.start()
            self.outcome.database_crashes += 1
            time.sleep(0.3)  # So that the kill, too, finds requests in hand.
        server = self._random.choice(self._servers)
        server.kill()
        self.outcome.kills += 1
        server.start()

    async def _client(self) -> None:
        async with httpx.AsyncClient(timeout=30, trust_env=False, verify=False) as http:
            while not self._finished:
                told = self._random.choice(self._experiments)
                decision = await self._write(http, f"{told.trial.path}/decisions", None)
                told.decisions.append(decision)
                arm, state = (self._random.choice(x) for x in (decision["arms"], ["good", "bad"]))
                body = {"rewards": [reward(decision, state, arm)]}
                await self._write(http, f"{told.trial.path}/rewards", body)
                told.rewards[decision["id"], arm] = state

    async def _write(self, http: httpx.AsyncClient, path: str, body: Json | None) -> Any:
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        async with asyncio.timeout(RECOVERY_SECONDS):
            while True:
                for server in self._random.sample(self._servers, len(self._servers)):
                    with suppress(httpx.TransportError):
                        response = await http.post(server.url + path, json=body, headers=headers)
                        if response.status_code != 503:
                            self.outcome.writes += 1
                            return response.raise_for_status().json()
                    self.outcome.retries += 1
                await asyncio.sleep(0.1)

    def audit(self) -> None:
        for told in self._experiments:
            self.outcome.faults += _audit(told)
        verified = run_command("verify", BANDIT_DATABASE_URL=self._servers[0].database_url)
        if verified.returncode:
            self.outcome.faults.append(verified.stdout + verified.stderr)


def _audit(told: Acknowledged) -> list[str]:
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


def fault_run(postgres: Postgres | None, kills: int, writes: int, seed: int = 0) -> Outcome:
    """One server on SQLite, or two replicas on `postgres`."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        urls = [postgres.new_database()] * 2 if postgres else [f"sqlite:///{folder}/bandit.db"]
        run = Run([stack.enter_context(Server(url)) for url in urls], postgres, seed)
        asyncio.run(run.go(kills, writes))
        run.audit()
    return run.outcome


def main(
    kills: int = 50,
    writes: int = 100_000,
    seed: int = 0,
    database: Annotated[list[str] | None, typer.Option(help="sqlite or postgresql")] = None,
) -> None:
    for name in database or ["sqlite", "postgresql"]:
        with ExitStack() as stack:
            postgres = None if name == "sqlite" else stack.enter_context(Postgres())
            outcome = fault_run(postgres, kills, writes, seed)
        print(f"{name}: {outcome}", flush=True)
        if outcome.faults:
            sys.exit(1)


if __name__ == "__main__":
    typer.run(main)
