"""The `markov-bandit` command and its subcommands."""

from typing import Annotated

import typer

from service import VERSION
from service.cli import (
    apply,
    demo,
    distribute,
    evaluate,
    fit,
    importing,
    maintenance,
    plan,
    replay,
    serve,
    simulate,
)
from service.cli.failures import failing_plainly

app = typer.Typer(
    help="Choose which arms to play when rewards come in streaks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"markov-bandit {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


for command in (
    serve.serve,
    serve.migrate,
    distribute.distribute,
    apply.apply,
    demo.demo,
    plan.plan,
    fit.fit,
    replay.replay,
    evaluate.evaluate,
    simulate.simulate,
    maintenance.verify,
    maintenance.prune,
):
    app.command()(failing_plainly(command))
app.command("import")(failing_plainly(importing.import_history))
