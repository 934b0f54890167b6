"""The contextual policy through a server on SQLite. Needs wrk, and Linux for memory.

python -m benchmarks.context.served rate
python -m benchmarks.context.served memory [--decisions 1000000]
python -m benchmarks.context.served tables TABLE.csv ...
"""

import argparse
import json
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from benchmarks.over_http.load import wrk
from service.core.decision import Context
from service.lab.connection import connect
from service.lab.replaying.labelled import CLICKS, LabelledTable, play, replay_table
from service.lab.replaying.players import ServedPlayer
from service.lab.simulation.contenders import contenders
from tests.support.experiments import BERNOULLI, Trial, answer, reward
from tests.support.servers import Server
from tests.support.visitors import trained

_ARMS = [str(arm) for arm in range(10)]
_CONNECTIONS, _SECONDS, _ROUNDS, _ROUNDS_A_SECOND = 16, 10, 5_000, 100
_random = np.random.default_rng(0)


def visitor() -> dict[str, Any]:
    numbers = {f"x{at}": x for at, x in enumerate(_random.normal(size=15).round(4).tolist())}
    return numbers | {f"c{at}": f"v{v}" for at, v in enumerate(_random.integers(8, size=5))}


def visit(trial: Trial, count: int) -> None:
    """An arm is clicked more where the feature of its number is high."""
    requests = [{"context": visitor()} for _ in range(count)]
    made = answer(trial.post("decisions/batch", {"requests": requests}), 201)["items"]
    values = (r["context"][f"x{d['arms'][0]}"] for r, d in zip(requests, made, strict=True))
    clicks = (int(_random.random() < 0.2 + 0.5 * (value > 0.5)) for value in values)
    trial.tell(*map(reward, made, clicks))


def contextual(server: Server) -> Trial:
    return Trial(server.http, arms=_ARMS, model=BERNOULLI, policy={"name": "contextual"})


def rate(server: Server) -> None:
    plain, ours = Trial(server.http, arms=_ARMS, model=BERNOULLI), contextual(server)
    for _ in range(5):
        visit(plain, 1_000)
        visit(ours, 1_000)
    before, stop = trained(ours)["model_version"], Event()

    def keep_training_due() -> None:
        while not stop.wait(0.25):
            visit(ours, 50)

    with ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(keep_training_due)
        try:
            body, path = json.dumps({"context": visitor()}), f"{ours.path}/decisions"
            loaded = wrk(server, path, _SECONDS, body=body, connections=_CONNECTIONS)
        finally:
            stop.set()
        feeding.result()
    models = trained(ours)["model_version"] - before
    time.sleep(3)  # For the last training to end.
    base = wrk(server, f"{plain.path}/decisions", _SECONDS, connections=_CONNECTIONS)
    print(f"Plain: {base.rate:,.0f} a second, 99th percentile {base.p99_ms:.1f} ms")
    print(
        f"Contextual, over {models} trainings: {loaded.rate:,.0f} a second "
        f"({loaded.rate / base.rate:.2f} of plain), 99th percentile {loaded.p99_ms:.1f} ms"
    )


def memory(server: Server, decisions: int) -> None:
    trial = contextual(server)
    for _ in range(decisions // 1_000):
        visit(trial, 1_000)
    while (context := trained(trial))["trained_at_round"] < 0.9 * decisions:
        time.sleep(1)
    tasks = Path(f"/proc/{server.process.pid}/task")
    (trainer,) = (pid for file in tasks.glob("*/children") for pid in file.read_text().split())
    for name, pid in (("server", server.process.pid), ("training process", trainer)):
        peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
        print(f"Peak of the {name}: {int(peak) * 1024 / 1e6:.0f} MB")
    print(f"{decisions:,} decisions; the last model saw {context['rows']:,} plays")


class PacedPlayer(ServedPlayer):
    _due = 0.0

    def decide(self, context: Context) -> int:
        time.sleep(max(0.0, self._due - time.monotonic()))
        self._due = time.monotonic() + 1 / _ROUNDS_A_SECOND
        return super().decide(context)


def tables(server: Server, paths: list[Path]) -> None:
    print("| Table | `replay` | Served | Decisions a second |")
    for path in paths:
        table = LabelledTable.read(path, "label")
        local = replay_table(path, "label", rounds=_ROUNDS)["contextual"].earned_mean / _ROUNDS
        (policy,) = contenders(["contextual"], CLICKS, len(table.arms))
        with connect(server.url) as client:
            start = time.monotonic()
            served = play(
                table, PacedPlayer(client, policy, table.definition(), 0), _ROUNDS, 0
            ).earned
            pace = _ROUNDS / (time.monotonic() - start)
        print(f"| {path.stem} | {local:.3f} | {served / _ROUNDS:.3f} | {pace:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["rate", "memory", "tables"])
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(f"sqlite:///{folder}/b.db") as server:
        if options.measure == "rate":
            rate(server)
        elif options.measure == "memory":
            memory(server, options.decisions)
        else:
            tables(server, options.tables)
        server.stop()


if __name__ == "__main__":
    main()
