"""How many assignments one server takes a second, each with its reward or event.

The comparator is a bare script that parses the same bodies, and stores a row for each id, decision
and reward in SQLite. Both sync every request.
"""

import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import orjson

from benchmarks.local_decisions.speed import ARMS, BY_SUBJECT
from tests.support.experiments import BERNOULLI, Json, Trial, answer
from tests.support.postgres import Postgres
from tests.support.servers import PLAIN_COMMAND, Server

BATCH, SENDERS = 2_000, 2

Batch = dict[str, bytes]
"""Bodies by route, in the order in which they are sent."""


class Kind(NamedTuple):
    has_subjects: bool
    route: str
    fields: Json


KINDS = {
    "With a reward": Kind(False, "rewards", {}),
    "With a reward and a new subject": Kind(True, "rewards", {}),
    "With an event and a new subject": Kind(True, "events", BY_SUBJECT),
}


def uploads(assignments: int = 40_000, repeats: int = 5, database: str = "sqlite") -> None:
    """Bodies are made beforehand, as clients on other machines would."""
    with ExitStack() as stack:
        url = "sqlite:///bandit.db"
        if database != "sqlite":
            url = stack.enter_context(Postgres()).new_database()
        server = stack.enter_context(Server(url, command=(*PLAIN_COMMAND, "serve")))
        print("| Assignments | A second | Bare script | Ratio |\n|---|--:|--:|--:|")
        for name, kind in KINDS.items():
            rates = [_in_turn(server, kind, assignments) for _ in range(repeats)]
            ours, bare = (median(each) for each in zip(*rates, strict=True))
            ratio = median(ours / bare for ours, bare in rates)
            print(f"| {name} | {ours:,.0f} | {bare:,.0f} | {ratio:.2f} |", flush=True)


def _in_turn(server: Server, kind: Kind, assignments: int) -> tuple[float, float]:
    policy = {"name": "thompson"}
    trial = Trial(server.http, arms=ARMS, model=BERNOULLI, policy=policy, **kind.fields)
    version = trial.get("allocation")["version"]
    batches = [bodies(version, number, kind) for number in range(assignments // BATCH)]
    return _rate(partial(_upload, trial), batches), _rate(store_barely, batches)


def _rate(take: Callable[[list[Batch]], None], batches: list[Batch]) -> float:
    start = time.perf_counter()
    take(batches)
    return len(batches) * BATCH / (time.perf_counter() - start)


def _upload(trial: Trial, batches: list[Batch]) -> None:
    def send(batch: Batch) -> None:
        for route, body in batch.items():
            headers = {"Content-Type": "application/json"}
            sent = trial.http.post(f"{trial.path}/{route}", content=body, headers=headers)
            assert answer(sent)["accepted"] == BATCH

    with ThreadPoolExecutor(SENDERS) as senders:
        list(senders.map(send, batches))


def store_barely(batches: list[Batch]) -> None:
    """It checks nothing, looks nothing up and learns nothing."""
    with TemporaryDirectory() as folder, closing(sqlite3.connect(Path(folder, "bare.db"))) as db:
        db.executescript("""
            PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
            CREATE TABLE ids (id TEXT PRIMARY KEY, round INTEGER) WITHOUT ROWID;
            CREATE TABLE decisions (round INTEGER PRIMARY KEY, arm TEXT, at TEXT, subject TEXT);
            CREATE TABLE rewards (id TEXT PRIMARY KEY, whose TEXT, value REAL) WITHOUT ROWID;
        """)
        for number, batch in enumerate(batches):
            made = orjson.loads(batch["assignments"])["assignments"]
            rounds = list(enumerate(made, number * BATCH))
            with db:
                db.executemany("INSERT INTO ids VALUES (?, ?)", [(a["id"], r) for r, a in rounds])
                db.executemany(
                    "INSERT INTO decisions VALUES (?, ?, ?, ?)",
                    [(r, a["arms"][0], a["at"], a.get("subject")) for r, a in rounds],
                )
            route = "events" if "events" in batch else "rewards"
            with db:
                outcomes = [tuple(each.values()) for each in orjson.loads(batch[route])[route]]
                db.executemany("INSERT INTO rewards VALUES (?, ?, ?)", outcomes)


def bodies(version: int, number: int, kind: Kind) -> Batch:
    """One batch from one of a few clients, as they write it."""
    random, at = Random(number), datetime.now(UTC).isoformat()
    assignments: list[Json] = []
    outcomes: list[Json] = []
    for index in range(number * BATCH, (number + 1) * BATCH):
        id_, arm = f"{number % SENDERS:016x}-{index}", random.choice(ARMS)
        subject = {"subject": f"visitor-{index}"} if kind.has_subjects else {}
        assignments.append({"id": id_, "version": version, "arms": [arm], "at": at, **subject})
        if kind.route == "events":
            outcomes.append({"id": f"order-{index}", **subject, "value": 1.0})
        else:
            outcomes.append({"decision_id": id_, "arm": arm, "value": float(random.random() < 0.1)})
    return {
        "assignments": orjson.dumps({"assignments": assignments}),
        kind.route: orjson.dumps({kind.route: outcomes}),
    }
