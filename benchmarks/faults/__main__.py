"""python -m benchmarks.faults [--database failover] [--kills 50] [--failures 10]"""

import sys
from typing import Annotated

import typer

from benchmarks.faults import databases
from benchmarks.faults.run import fault_run
from tests.support.clusters import has_citus

VICTIMS = {
    "sqlite": databases.sqlite,
    "postgresql": databases.postgresql,
    "failover": databases.failover,
    "citus": databases.citus,
}
FAILOVER_SECONDS = 10


def main(
    kills: Annotated[int, typer.Option(help="Of servers.")] = 50,
    failures: Annotated[int, typer.Option(help="Crashes or promotions of the database.")] = 10,
    writes: int = 100_000,
    seed: int = 0,
    database: Annotated[list[str] | None, typer.Option(help=", ".join(VICTIMS))] = None,
) -> None:
    if unknown := set(database or ()) - VICTIMS.keys():
        raise typer.BadParameter(f"unknown: {', '.join(unknown)}")
    for name in database or VICTIMS:
        if name == "citus" and not database and not has_citus():
            print("citus: skipped, since the extension is not installed")
            continue
        with VICTIMS[name]() as victim:
            outcome = fault_run(victim, kills, 0 if name == "sqlite" else failures, writes, seed)
        resumed = " ".join(f"{seconds:.1f}" for seconds in outcome.resumed_after)
        if name == "failover" and max(outcome.resumed_after, default=0) > FAILOVER_SECONDS:
            outcome.faults.append(f"writes took over {FAILOVER_SECONDS} s to resume")
        print(
            f"{name}: {outcome.writes:,} writes, {outcome.kills} kills, {outcome.retries:,} "
            f"retries; seconds to resume after the database failed: {resumed or 'it did not'}; "
            f"faults: {outcome.faults or 'none'}",
            flush=True,
        )
        if outcome.faults:
            sys.exit(1)


if __name__ == "__main__":
    typer.run(main)
