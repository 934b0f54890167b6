"""Clients that retry until they are answered, with idempotency keys, while things break.

A supervisor starts each killed server again, as an orchestrator would, and does nothing else.
"""

import asyncio
import random
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import httpx

from benchmarks.faults.databases import Victim
from benchmarks.faults.workloads import Plays, Shop
from tests.support.experiments import Json, Trial
from tests.support.servers import Server, run_command, wait_until

CLIENTS = 16
RECOVERY_SECONDS = 60


@dataclass
class Outcome:
    writes: int = 0
    retries: int = 0
    kills: int = 0
    # For each failure of the database: until every replica had written to every experiment again.
    resumed_after: list[float] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


class Run:
    def __init__(self, servers: list[Server], victim: Victim, seed: int) -> None:
        self._servers, self._victim = servers, victim
        self._random = random.Random(seed)
        self._finished = False
        self.outcome = Outcome()
        window = {"seconds": 0.5, "state": "bad"}
        kinds: list[Callable[[httpx.Client], Plays | Shop]] = [
            Plays,
            partial(Plays, reward_window=window, policy={"name": "thompson"}),
            Shop,
        ]
        self._experiments = [kinds[n % 3](servers[0].http) for n in range(victim.experiments)]
        # When the latest acknowledged write was sent.
        self._sent_at = {(s.url, e.trial.key): 0.0 for s in servers for e in self._experiments}

    async def go(self, kills: int, failures: int, writes: int) -> None:
        """Spreads the kills of servers and the failures of the database evenly over the writes."""
        plan = [((n + 1) / kills, self._kill_a_server) for n in range(kills)]
        plan += [((n + 0.5) / failures, self._fail_the_database) for n in range(failures)]
        async with asyncio.TaskGroup() as tasks:
            for _ in range(CLIENTS):
                tasks.create_task(self._client())
            for share, fault in sorted(plan, key=lambda step: step[0]):
                await self._after_writes(max(share * writes, self.outcome.writes + CLIENTS))
                await asyncio.to_thread(fault)
            await self._after_writes(self.outcome.writes + CLIENTS)
            self._finished = True

    async def _after_writes(self, writes: float) -> None:
        while self.outcome.writes < writes:
            await asyncio.sleep(self._random.uniform(0, 0.05))

    def _kill_a_server(self) -> None:
        server = self._random.choice(self._servers)
        server.kill()
        self.outcome.kills += 1
        server.start()

    def _fail_the_database(self) -> None:
        failed_at = time.monotonic()
        with self._victim.failing(len(self.outcome.resumed_after)):
            back_at = time.monotonic()
            wait_until(lambda: min(self._sent_at.values()) > back_at, RECOVERY_SECONDS)
            self.outcome.resumed_after.append(time.monotonic() - failed_at)

    async def _client(self) -> None:
        async with httpx.AsyncClient(timeout=30, trust_env=False, verify=False) as http:
            while not self._finished:
                workload = self._random.choice(self._experiments)
                await workload.visit(partial(self._write, http, workload.trial), self._random)

    async def _write(
        self, http: httpx.AsyncClient, trial: Trial, route: str, body: Json | None
    ) -> Any:
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        async with asyncio.timeout(RECOVERY_SECONDS):
            while True:
                for server in self._random.sample(self._servers, len(self._servers)):
                    url, sent_at = f"{server.url}{trial.path}/{route}", time.monotonic()
                    with suppress(httpx.TransportError):
                        response = await http.post(url, json=body, headers=headers)
                        if response.status_code != 503:
                            self.outcome.writes += 1
                            self._sent_at[server.url, trial.key] = sent_at
                            return response.raise_for_status().json()
                    self.outcome.retries += 1
                await asyncio.sleep(0.1)

    def audit(self) -> None:
        for workload in self._experiments:
            self.outcome.faults += [
                fault for fault, holds in workload.checks().items() if not holds
            ]
        verified = run_command("verify", BANDIT_DATABASE_URL=self._victim.url)
        if verified.returncode:
            self.outcome.faults.append(verified.stdout + verified.stderr)


def fault_run(victim: Victim, kills: int, failures: int, writes: int, seed: int = 0) -> Outcome:
    with ExitStack() as stack:
        servers = [stack.push(Server(victim.url).launch()) for _ in range(victim.replicas)]
        run = Run([server.ready() for server in servers], victim, seed)
        asyncio.run(run.go(kills, failures, writes))
        run.audit()
    return run.outcome
