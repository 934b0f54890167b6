"""`markov-bandit verify` and `markov-bandit prune`."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated

import typer

from service.cli.remote_options import AccessKey
from service.lab.errors import BadInput

Keys = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY]...", help="Experiments. By default, all.")
]


def verify(keys: Keys = None) -> None:
    """Recompute the statistics from the log, and report any difference. Safe on a live service."""
    from service.cli.configured import configured
    from service.store import connecting, queries, recounting

    with configured() as (_, database):
        connecting.check_schema(database)
        consistent = True
        for key in keys or queries.keys(database):
            differences = recounting.verify(database, key)
            consistent &= not differences
            for line in differences or ["the statistics match the log"]:
                typer.echo(f"{key}: {line}")
    if not consistent:
        raise typer.Exit(1)


def prune(
    keys: Keys = None,
    older_than: Annotated[
        str, typer.Option(metavar="AGE", help="A number and s, m, h or d, such as 12h.")
    ] = "30d",
    url: Annotated[
        str | None, typer.Option(help="Go through this server, not BANDIT_DATABASE_URL.")
    ] = None,
    key: AccessKey = None,
) -> None:
    """Drop old log rows and idempotency keys. What was learned and open windows stay."""
    from service.cli.configured import configured
    from service.store import connecting, pruning, queries
    from service.store.errors import DatabaseInUse

    seconds = _seconds(older_than)
    if url is not None:
        return _prune_through(url, key, keys, seconds)
    with configured() as (config, database):
        connecting.check_schema(database)
        try:
            database.claim()
        except DatabaseInUse as error:  # SQLite has one writer, so that server does the work.
            if not error.server_url:
                raise
            admin_key = key or next(iter(config.admin_keys), None)
            return _prune_through(error.server_url, admin_key, keys, seconds, direct=True)
        prune_piece = partial(pruning.prune_piece, database, older_than_seconds=seconds)
        return _prune_each(keys or queries.keys(database), prune_piece)


def _prune_through(
    url: str, key: str | None, keys: list[str] | None, seconds: float, *, direct: bool = False
) -> None:
    from service.lab.connection import connect, experiment_on

    with connect(url, key, use_proxy=not direct) as client:

        def prune_piece(experiment: str) -> tuple[Counter[str], bool]:
            pruned = Counter(experiment_on(client, experiment).prune(seconds))
            return pruned, bool(pruned.pop("done"))

        _prune_each(keys or [each["key"] for each in client.experiments()], prune_piece)


def _prune_each(
    keys: Iterable[str], prune_piece: Callable[[str], tuple[Counter[str], bool]]
) -> None:
    for key in keys:
        total: Counter[str] = Counter()
        done = False
        while not done:
            pruned, done = prune_piece(key)
            total += pruned
        typer.echo(
            f"{key}: pruned {total['decisions']:,} decisions, {total['imported']:,} imported "
            f"observations, {total['idempotency_keys']:,} idempotency keys and "
            f"{total['subjects']:,} subjects"
        )


def _seconds(age: str) -> float:
    from service.api.config import seconds_of

    try:
        return seconds_of(age)
    except ValueError as error:
        raise BadInput(f"--older-than {error}") from None
