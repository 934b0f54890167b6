"""python -m benchmarks.over_http [--database sqlite] [--only rates] [--against CHECKOUT]"""

import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.over_http import capacity, comparisons, footprint, neighbours, options, rates
from benchmarks.over_http.load import Row, empty_route_server
from benchmarks.over_http.long_list import long_list
from tests.support.clusters import Citus, has_citus
from tests.support.postgres import Postgres
from tests.support.servers import Server

PARTS = [
    *("rates", "one_connection", "options", "metrics", "batches", "footprint", "neighbours"),
    *("cache_misses", "long_log", "long_list", "replicas", "taking_turns", "proxy", "citus"),
    "capacity",
]
_POSTGRES_ONLY = ("replicas", "taking_turns", "proxy", "citus", "capacity")


@dataclass(frozen=True)
class Bench:
    new_database: Callable[[], str]
    seconds: int
    repeats: int
    checkout: Path | None


def measure(part: str, bench: Bench) -> Iterator[Row]:
    timing = bench.seconds, bench.repeats
    with ExitStack() as stack:
        start = stack.enter_context
        server = start(Server(bench.new_database()))
        match part:
            case "rates":
                yield from rates.rates(server, start(empty_route_server()), *timing)
                peak = footprint.megabytes(server, "VmHWM")
                yield "Peak memory over those runs, MB", f"{peak:.0f}"
            case "one_connection":
                yield from rates.one_connection(server, start(empty_route_server()), *timing)
            case "options":
                yield from options.options(server, *timing)
            case "metrics":
                yield from options.metrics(server, *timing)
            case "batches":
                yield from options.batches(server, *timing)
            case "footprint":
                yield from footprint.storage(server)
                yield from footprint.memory(server)
                yield from footprint.large_jobs(server)
            case "neighbours":
                yield from neighbours.heavy_requests(server)
            case "cache_misses":
                yield from neighbours.cache_misses(server)
            case "long_log":
                yield from rates.long_log(server, start(Server(bench.new_database())), *timing)
            case "long_list":
                yield from long_list(server)
            case "replicas":
                yield from rates.replicas(server, start(Server(server.database_url)), *timing)
            case "taking_turns":
                yield from comparisons.taking_turns(server, start(Server(server.database_url)))
            case "proxy":
                other = start(Server(server.database_url))
                yield from comparisons.behind_the_proxy(server, other, *timing)
            case "citus":
                on_citus = start(Server(start(Citus()).new_database(shards=32)))
                for label, figure in comparisons.side_by_side(on_citus, server, "plain", *timing):
                    yield f"Citus. {label}", figure
            case "capacity":
                citus = start(Citus())
                yield from capacity.capacity(start(Server(citus.new_database(shards=32))), citus)
            case "against":
                theirs = start(Server(bench.new_database(), {"PYTHONPATH": str(bench.checkout)}))
                yield from comparisons.side_by_side(server, theirs, "the other", *timing)


def main(
    database: Annotated[list[str] | None, typer.Option(help="sqlite or postgresql")] = None,
    only: Annotated[list[str] | None, typer.Option(help=", ".join(PARTS))] = None,
    against: Annotated[
        Path | None,
        typer.Option(resolve_path=True, help="Only compare with the server in this checkout."),
    ] = None,
    seconds: int = 4,
    repeats: int = 3,
) -> None:
    if unknown := {*(only or ()), *(database or ())} - {*PARTS, "sqlite", "postgresql"}:
        raise typer.BadParameter(f"unknown: {', '.join(unknown)}")
    if against and not (against / "service/__main__.py").exists():
        raise typer.BadParameter(f"{against} is not a checkout of markov-bandit")
    for name in database or ["sqlite", "postgresql"]:
        parts = ["against"] if against else only or PARTS
        parts = [part for part in parts if name == "postgresql" or part not in _POSTGRES_ONLY]
        if not parts:
            continue
        print(f"\n| Measure | {name} |\n|---|---|")
        with ExitStack() as stack:
            bench = Bench(_databases(name, stack), seconds, repeats, against)
            for part in parts:
                skipped = part in ("citus", "capacity") and not has_citus()
                rows = [("Citus", "not installed")] if skipped else measure(part, bench)
                for label, figure in rows:
                    print(f"| {label} | {figure} |", flush=True)


def _databases(name: str, stack: ExitStack) -> Callable[[], str]:
    if name == "postgresql":
        return stack.enter_context(Postgres()).new_database
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    return lambda: f"sqlite:///{folder}/{uuid.uuid4().hex}.db"


if __name__ == "__main__":
    typer.run(main)
