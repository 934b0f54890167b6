"""`markov-bandit distribute`."""

import re
from typing import Annotated

import typer

from service.lab.errors import BadInput

_NODE = re.compile(r"(?:\[(.+)\]|([^:\s]+))(?::(\d{1,5}))?")


def distribute(
    worker: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST[:PORT]", help="A worker to add to the cluster. Repeat it."),
    ] = None,
    coordinator: Annotated[
        str | None,
        typer.Option(metavar="HOST[:PORT]", help="Where the workers reach the coordinator."),
    ] = None,
    shards: Annotated[
        int, typer.Option(min=1, max=1024, help="The most workers that the data can ever fill.")
    ] = 32,
) -> None:
    """Shard a new or an existing database by experiment, over the workers of a Citus cluster."""
    from service.cli.configured import configured
    from service.store import distributing

    workers = [_node("--worker", each) for each in worker or ()]
    first = _node("--coordinator", coordinator) if coordinator else None
    with configured() as (_, database):
        count = distributing.distribute(database, workers, first, shards)
    typer.echo(f"The database is distributed by experiment. Workers in the cluster: {count}.")


def _node(option: str, address: str) -> tuple[str, int]:
    parts = _NODE.fullmatch(address)
    if parts is None or not 0 < (port := int(parts[3] or 5432)) < 65536:
        raise BadInput(f"{option} {address!r} is not an address. Write it like worker-1:5432.")
    return parts[1] or parts[2], port
