"""Bounded runs of wrk, and the experiments that they run against."""

import json
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.experiments import Trial
from tests.support.servers import Server

Row = tuple[str, str]
"""A measure and its figure."""

CONNECTIONS = 64
_SCRIPT = Path(__file__).with_name("load.lua")


@dataclass(frozen=True)
class Load:
    rate: float
    median_ms: float
    p99_ms: float


def wrk(
    server: Server | str,
    path: str,
    seconds: int,
    *,
    experiments: int = 1,
    body: str = "{}",
    connections: int = CONNECTIONS,
    loop: bool = False,
    with_each_reward: str = "",
) -> Load:
    """Loads a server, or a proxy's URL. Any error or refusal spoils the run."""
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "20s", "-s", str(_SCRIPT)]
    arguments = [path, str(experiments), body, "loop" if loop else "once", uuid.uuid4().hex[:8]]
    url = server if isinstance(server, str) else server.url
    command = ["wrk", *options, url, "--", *arguments, with_each_reward]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    figures = json.loads(output.splitlines()[-1])
    if figures.pop("errors"):
        raise RuntimeError(f"requests failed:\n{output}")
    return Load(**figures)


def empty_route_server() -> Server:
    command = [sys.executable, "-m", "benchmarks.over_http.empty_route"]
    return Server("", {"PYTHONPATH": str(Path(__file__).parents[2])}, command)


def create(server: Server, name: str, arms: int = 10, experiments: int = 1, **fields: Any) -> str:
    """Experiments under Algorithm 1 with M = 3, past warm-up. Returns their decisions' path."""
    for number in range(1, experiments + 1):
        trial = Trial(
            server.http, key=f"{name}-{number}", arms=list(range(arms)), **{"plays": 3} | fields
        )
        good = [16 - arm % 10 for arm in range(arms)]
        trial.remember(**{str(a): ["good"] * n + ["bad"] * (20 - n) for a, n in enumerate(good)})
    return f"/v1/experiments/{name}-%d/decisions"
