"""`markov-bandit serve` and `markov-bandit migrate`."""

import signal
import sys
from typing import Annotated

import typer

from service.lab.errors import BadInput


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="Allow another host without any keys.")
    ] = False,
    root_path: Annotated[
        str | None,
        typer.Option(metavar="/PREFIX", help="Serve behind a proxy that strips this prefix."),
    ] = None,
) -> None:
    """Migrate the database, then serve the API and the dashboard."""
    import structlog

    from service.api import server
    from service.api.access import is_loopback
    from service.api.app import create_app
    from service.api.config import checked_root_path
    from service.api.logs import configure_logs
    from service.cli.configured import configured
    from service.store import connecting

    with configured() as (config, database):
        if not (config.has_keys or no_auth or is_loopback(host)):
            raise BadInput(
                f"Without keys, anyone who reaches {host} could change or delete experiments. "
                "Set BANDIT_ADMIN_KEYS, or pass --no-auth if something else guards the port."
            )
        if "*" in config.cors_origins and not (config.has_keys or no_auth):
            raise BadInput(
                "Without keys, BANDIT_CORS_ORIGINS=* would let any web page change or delete "
                "experiments. Name the origins, or set BANDIT_ADMIN_KEYS."
            )
        try:
            root_path = config.root_path if root_path is None else checked_root_path(root_path)
        except ValueError as error:
            raise BadInput(f"--root-path: {error}") from None
        database.claim()
        try:
            listener = server.listen(host, port)
        except OSError as error:
            raise BadInput(
                f"Cannot listen on {host}:{port}: {error.strerror}. Try another --host or --port."
            ) from None
        url = server.url_of(listener)
        database.announce(url)
        configure_logs(config.log_level)
        connecting.migrate(database)
        app = create_app(database, config, any_host=no_auth)
        structlog.get_logger().info("serving", url=url, docs=f"{url}/docs")
        # Uvicorn raises the signal again once it has drained; leave by closing the database.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        server.run(app, listener, root_path)


def migrate() -> None:
    """Bring the database's schema up to date, without serving."""
    from service.cli.configured import configured
    from service.store import connecting

    with configured() as (_, database):
        database.claim()
        connecting.migrate(database)
    typer.echo("The database is up to date.")
