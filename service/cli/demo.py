"""`markov-bandit demo`."""

import signal
import tempfile
from contextlib import suppress
from threading import Event, Thread
from typing import Annotated

import typer

from service.lab.errors import BadInput

_HOST = "127.0.0.1"
_SECONDS_AFTER_A_REFUSAL = 0.5


def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    rate: Annotated[int, typer.Option(min=1, max=10_000, help="Rounds a second.")] = 100,
    context: Annotated[
        bool, typer.Option("--context", help="Route prompts among language models, by context.")
    ] = False,
) -> None:
    """Watch a simulated experiment in the dashboard, on a temporary database."""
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
    from markov_bandit_client import BanditError

    from service.lab import demo_prompts, demo_traffic
    from service.lab.connection import connect

    with connect(url) as client:
        key = demo_prompts.KEY if context else demo_traffic.KEY
        traffic = (demo_prompts.DemoPrompts if context else demo_traffic.DemoTraffic)(client, rate)
        traffic.create()
        typer.echo(f"Open {url}/ui/{key}\nCtrl-C stops the demo and removes its database.")
        told = None
        while not stop.is_set():
            try:
                traffic.play_until(stop)
            except BanditError as refusal:  # The visitor may pause or delete the experiment.
                if not stop.wait(_SECONDS_AFTER_A_REFUSAL) and str(refusal) != told:
                    typer.echo(told := str(refusal), err=True)
