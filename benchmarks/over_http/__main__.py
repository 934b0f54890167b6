"""python -m benchmarks.over_http [--database sqlite] [--only rates]"""

import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Annotated

import typer

from benchmarks.over_http import footprint, rates
from benchmarks.over_http.load import Row, empty_route_server
from tests.support.postgres import Postgres
from tests.support.servers import Server

PARTS = ["rates", "one_connection", "footprint", "long_log", "replicas"]


def measure(
    part: str, new_database: Callable[[], str], seconds: int, repeats: int
) -> Iterator[Row]:
    with ExitStack() as stack:
        server = stack.enter_context(Server(new_database()))
        if part == "rates":
            yield from rates.rates(
                server, stack.enter_context(empty_route_server()), seconds, repeats
            )
            yield "Peak memory over those runs, MB", f"{footprint.megabytes(server, 'VmHWM'):.0f}"
        elif part == "one_connection":
            empty = stack.enter_context(empty_route_server())
            yield from rates.one_connection(server, empty, seconds, repeats)
        elif part == "footprint":
            yield from footprint.storage(server)
            yield from footprint.memory(server)
            yield from footprint.large_jobs(server)
        elif part == "long_log":
            fresh = stack.enter_context(Server(new_database()))
            yield from rates.long_log(server, fresh, seconds, repeats)
        elif not server.database_url.startswith("sqlite"):
            other = stack.enter_context(Server(server.database_url))
            yield from rates.replicas(server, other, seconds, repeats)


def main(
    database: Annotated[list[str] | None, typer.Option(help="sqlite or postgresql")] = None,
    only: Annotated[list[str] | None, typer.Option(help=", ".join(PARTS))] = None,
    seconds: int = 4,
    repeats: int = 3,
) -> None:
    if unknown := {*(only or ()), *(database or ())} - {*PARTS, "sqlite", "postgresql"}:
        raise typer.BadParameter(f"unknown: {', '.join(unknown)}")
    for name in database or ["sqlite", "postgresql"]:
        print(f"\n| Measure | {name} |\n|---|---|")
        with ExitStack() as stack:
            new_database = _databases(name, stack)
            for part in only or PARTS:
                for label, figure in measure(part, new_database, seconds, repeats):
                    print(f"| {label} | {figure} |", flush=True)


def _databases(name: str, stack: ExitStack) -> Callable[[], str]:
    if name == "postgresql":
        return stack.enter_context(Postgres()).new_database
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    return lambda: f"sqlite:///{folder}/{uuid.uuid4().hex}.db"


if __name__ == "__main__":
    typer.run(main)
