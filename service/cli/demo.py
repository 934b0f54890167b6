"""`markov-bandit demo`."""

import signal
import tempfile
from contextlib import suppress
from threading import Event, Thread
from typing import TYPE_CHECKING, Annotated

import typer

from service.lab.errors import BadInput

if TYPE_CHECKING:
    from service.lab.demo_traffic import Traffic

_HOST = "127.0.0.1"
_SECONDS_AFTER_A_REFUSAL = 0.5


def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    rate: Annotated[
        int,
        typer.Option(min=1, max=10_000, help="Decisions a second. The shop has 5 times as many."),
    ] = 100,
    context: Annotated[
        bool, typer.Option("--context", help="Run only the router of prompts.")
    ] = False,
) -> None:
    """Watch simulated experiments in the dashboard, on a temporary database."""
    from service.api import server
    from service.api.app import create_app
    from service.api.config import Config
    from service.api.logs import configure_logs
    from service.store import connecting

    try:
        listener = server.listen(_HOST, port)
    except OSError as error:
        raise BadInput(f"Cannot listen on port {port}: {error.strerror}. Try --port 0.") from None
    # Either signal then unwinds the blocks below, and so removes the database.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    configure_logs("warning")
    stop = Event()
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="markov-bandit-demo-") as folder,
        connecting.open_database(f"sqlite:///{folder}/demo.db") as database,
    ):
        database.claim()
        connecting.migrate(database)
        # Defaults only, so that a real deployment's keys in the environment do not apply.
        app = create_app(database, Config.model_construct(), any_host=False)
        Thread(
            target=_play, args=(server.url_of(listener), rate, context, stop), daemon=True
        ).start()
        try:
            server.run(app, listener)
        finally:
            stop.set()


def _play(url: str, rate: int, context: bool, stop: Event) -> None:
    from service.lab.connection import connect
    from service.lab.demo_channels import Channels
    from service.lab.demo_prompts import Prompts
    from service.lab.demo_shop import Shop

    kinds: list[type[Traffic]] = [Prompts] if context else [Shop, Prompts, Channels]
    with connect(url) as client:
        experiments = [kind(client, rate) for kind in kinds]
        for traffic in experiments:
            traffic.create()
            typer.echo(f"{url}/ui/{traffic.definition['key']:<15} {traffic.about}")
        typer.echo("Open any of these. Ctrl-C stops the demo and removes its database.")
        players = [
            Thread(target=_keep_playing, args=(each, stop), daemon=True) for each in experiments
        ]
        for player in players:
            player.start()
        for player in players:
            player.join()


def _keep_playing(traffic: "Traffic", stop: Event) -> None:
    from markov_bandit_client import BanditError

    told = None
    while not stop.is_set():
        try:
            traffic.play_until(stop)
        except BanditError as refusal:  # The visitor may pause or delete the experiment.
            if not stop.wait(_SECONDS_AFTER_A_REFUSAL) and str(refusal) != told:
                typer.echo(told := str(refusal), err=True)
