"""How many assignments, each with its reward, one server takes a second."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from random import Random

import orjson

from benchmarks.local_decisions.speed import ARMS
from tests.support.experiments import BERNOULLI, Json, Trial, answer
from tests.support.postgres import Postgres
from tests.support.servers import PLAIN_COMMAND, Server

BATCH, SENDERS = 2_000, 2


def uploads(assignments: int = 100_000, database: str = "sqlite") -> None:
    """Bodies are made beforehand, as clients on other machines would. Every write is synced."""
    with ExitStack() as stack:
        url = "sqlite:///bandit.db"
        if database != "sqlite":
            url = stack.enter_context(Postgres()).new_database()
        server = stack.enter_context(Server(url, command=(*PLAIN_COMMAND, "serve")))
        print("| Assignments | With their rewards, a second |\n|---|--:|")
        for name, with_subjects in (("No subject", False), ("Each a new subject", True)):
            trial = Trial(server.http, arms=ARMS, model=BERNOULLI, policy={"name": "thompson"})
            print(f"| {name} | {_rate(trial, assignments, with_subjects):,.0f} |", flush=True)


def _rate(trial: Trial, assignments: int, with_subjects: bool) -> float:
    version = trial.get("allocation")["version"]
    batches = [bodies(version, number, with_subjects) for number in range(assignments // BATCH)]

    def send(batch: dict[str, bytes]) -> None:
        for route, body in batch.items():
            headers = {"Content-Type": "application/json"}
            receipt = answer(
                trial.http.post(f"{trial.path}/{route}", content=body, headers=headers)
            )
            assert receipt["accepted"] == BATCH

    start = time.perf_counter()
    with ThreadPoolExecutor(SENDERS) as senders:
        list(senders.map(send, batches))
    return len(batches) * BATCH / (time.perf_counter() - start)


def bodies(version: int, number: int, with_subjects: bool) -> dict[str, bytes]:
    """One batch from one of a few clients, as they write it."""
    random, at = Random(number), datetime.now(UTC).isoformat()
    assignments: list[Json] = []
    rewards: list[Json] = []
    for index in range(number * BATCH, (number + 1) * BATCH):
        id_, arm = f"{number % SENDERS:016x}-{index}", random.choice(ARMS)
        subject = {"subject": f"visitor-{index}"} if with_subjects else {}
        assignments.append({"id": id_, "version": version, "arms": [arm], "at": at, **subject})
        rewards.append({"decision_id": id_, "arm": arm, "value": float(random.random() < 0.1)})
    return {
        "assignments": orjson.dumps({"assignments": assignments}),
        "rewards": orjson.dumps({"rewards": rewards}),
    }
