"""The `markov-bandit` command and its subcommands."""

import typer

from service.cli import (
    demo,
    distribute,
    evaluate,
    fit,
    importing,
    maintenance,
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

for command in (
    serve.serve,
    serve.migrate,
    distribute.distribute,
    demo.demo,
    fit.fit,
    replay.replay,
    evaluate.evaluate,
    simulate.simulate,
    maintenance.verify,
    maintenance.prune,
):
    app.command()(failing_plainly(command))
app.command("import")(failing_plainly(importing.import_history))
