"""Kills the server while a client uploads, and then compares the log with what was decided."""

import logging
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from random import Random

import orjson
from markov_bandit_client import Client, Experiment

from benchmarks.local_decisions.speed import ARMS
from tests.support.experiments import BERNOULLI
from tests.support.postgres import Postgres
from tests.support.servers import Server, run_command, wait_until

Row = tuple[str | None, str, float | None]


def kills(kills: int = 20, assignments: int = 100_000, database: str = "sqlite") -> None:
    """Each assignment has a reward. The client has its default queue and poll."""
    logging.getLogger("markov_bandit_client").setLevel(logging.ERROR)
    with ExitStack() as stack:
        url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/bandit.db"
        if database != "sqlite":
            url = stack.enter_context(Postgres()).new_database()
        faults = kill_run(url, kills, assignments)
    print(f"{assignments:,} assignments, {kills} kills: {'; '.join(faults) or 'no fault'}")
    sys.exit(bool(faults))


def kill_run(database_url: str, kills: int, assignments: int, seed: int = 0) -> list[str]:
    random, made, interrupted = Random(seed), Counter[Row](), 0
    with Server(database_url) as server, Client(server.url, timeout=60, deadline=300) as client:
        experiment = client.experiment("kills", local=True)
        experiment.create(ARMS, BERNOULLI, policy={"name": "thompson"})
        share = assignments // kills
        for _ in range(kills):
            made += _play(experiment, share // 2, random)
            _wait_for_some_progress(experiment, random)
            interrupted += experiment.local_status().queued > 0
            server.kill()
            made += _play(experiment, share - share // 2, random)
            server.start()
        experiment.flush()
        rows = map(orjson.loads, b"".join(experiment.export("jsonl")).splitlines())
        logged = Counter((row["decision_id"], row["arm"], row["value"]) for row in rows)
        learned = sum(arm["observations"] for arm in experiment.report()["arms"])
        verified = run_command("verify", BANDIT_DATABASE_URL=database_url)
    print(f"{interrupted} of {kills} kills came with an upload unfinished")
    checks = {
        f"{(made - logged).total()} were lost": not made - logged,
        f"{(logged - made).total()} were doubled or altered": not logged - made,
        f"{learned} rewards were learned": learned == made.total(),
        f"verify said: {verified.stdout}{verified.stderr}": verified.returncode == 0,
    }
    return [fault for fault, holds in checks.items() if not holds]


def _play(experiment: Experiment, decisions: int, random: Random) -> Counter[Row]:
    made = Counter[Row]()
    for _ in range(decisions):
        decision = experiment.decide()
        value = float(random.random() < 0.1 + 0.01 * ARMS.index(decision.arm))
        experiment.reward(decision, value=value)
        made[decision.id, decision.arm, value] += 1
    return made


def _wait_for_some_progress(experiment: Experiment, random: Random) -> None:
    """So that the kill falls at a random point of the backlog, and of a request."""
    left = experiment.local_status().queued * random.uniform(0.2, 0.9)
    wait_until(lambda: experiment.local_status().queued <= left, seconds=300)
    time.sleep(random.uniform(0, 0.05))
