"""What a locally made decision and its reward cost each part, for the capacity plan."""

import os
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.over_http.load import Row
from tests.support.clusters import Citus
from tests.support.experiments import BERNOULLI, Trial, answer
from tests.support.postgres import run_sql
from tests.support.servers import Server

BATCH, EXPERIMENTS, ROUNDS = 2000, 5, 4


def capacity(server: Server, citus: Citus) -> Iterator[Row]:
    fields = {"arms": list(range(10)), "model": BERNOULLI, "policy": {"name": "thompson"}}
    trials = [Trial(server.http, **fields) for _ in range(EXPERIMENTS)]
    parts = {
        "the server": [server.process.pid],
        "the coordinator": [citus.coordinator.pid],
        "the workers": [worker.pid for worker in citus.workers],
    }

    def used() -> dict[str, float]:
        size = run_sql(server.database_url, "SELECT sum(shard_size) FROM citus_shards")[0][0]
        spent = {f"µs of CPU on {n}": 1e6 * sum(map(_cpu_seconds, ids)) for n, ids in parts.items()}
        return spent | {"bytes stored": float(size)}

    draw, before = random.Random(0), used()
    for trial in trials * ROUNDS:
        allocation = trial.get("allocation")
        arms = draw.choices(allocation["arms"], allocation["weights"], k=BATCH)
        prefix = f"{draw.getrandbits(48):x}"
        made = {f"{prefix}-{number}": arm for number, arm in enumerate(arms)}
        version = allocation["version"]
        assignments = [{"id": id_, "version": version, "arms": [arm]} for id_, arm in made.items()]
        answer(trial.post("assignments", {"assignments": assignments}))
        trial.tell(
            *(
                {"decision_id": id_, "arm": a, "value": draw.random() < 0.1}
                for id_, a in made.items()
            )
        )
    for name, after in used().items():
        each = (after - before[name]) / (BATCH * EXPERIMENTS * ROUNDS)
        yield f"Citus. An uploaded decision with its reward, {name}", f"{each:.0f}"


def _cpu_seconds(process: int) -> float:
    """Of a process and its children, living or not, from Linux's /proc."""
    try:
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):  # It ended just now.
        return 0.0
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return own + sum(_cpu_seconds(int(child)) for child in children)
