"""`markov-bandit fit`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from service.cli import log_options
from service.cli.remote_options import AccessKey
from service.lab.errors import BadInput


def fit(
    log: Annotated[
        Path | None,
        typer.Argument(metavar="LOG.csv", help="CSV, JSON Lines or Parquet with one play a row."),
    ] = None,
    arm_column: log_options.ArmColumn = "arm",
    state_column: log_options.StateColumn = "state",
    time_column: log_options.TimeColumn = None,
    reward: log_options.Rewards = None,
    wide: log_options.Wide = False,
    levels: log_options.Levels = None,
    minimize: log_options.Minimize = False,
    ignore_column: log_options.IgnoredColumns = None,
    refit: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="Fit this live experiment's log, and change its model."),
    ] = None,
    learn_dynamics: Annotated[
        bool,
        typer.Option("--learn-dynamics", help="With --refit: learn each arm's own transitions."),
    ] = False,
    url: Annotated[str | None, typer.Option(help="With --refit: the server.")] = None,
    key: AccessKey = None,
) -> None:
    """Estimate a Markov model from a log: the `model` on stdout, how well it fits on stderr."""
    from rich.console import Console

    from service.lab.fitting.fit import fit as fit_log
    from service.lab.fitting.report import fit_report

    layout = log_options.layout(
        arm_column, state_column, time_column, reward, wide, levels, minimize, ignore_column
    )
    if refit is not None and url is not None:
        from service.lab.connection import connect, experiment_on
        from service.lab.fitting.refit import refit as refit_live

        with connect(url, key) as client:
            fitted = refit_live(experiment_on(client, refit), log, layout, learn_dynamics)
    elif refit is not None or url is not None or learn_dynamics:
        raise BadInput("to change a live experiment's model, give both --refit KEY and --url")
    elif log is None:
        raise BadInput("name a log to fit, or a live experiment with --refit KEY and --url")
    else:
        fitted = fit_log(log, layout)
    log_options.warn(fitted.warnings)
    Console(stderr=True).print(fit_report(fitted, minimize))
    if refit is not None:
        change = "learns each arm's own" if learn_dynamics else "has these"
        typer.echo(f"\n{refit} now {change} transitions, and keeps all that it has seen.", err=True)
    print(_row_by_row(fitted.model))


def _row_by_row(model: dict[str, Any]) -> str:
    """JSON with a line for each state and each row, so that the matrix reads as one."""

    def field(name: str, value: Any) -> str:
        if not isinstance(value, list):
            return f'  "{name}": {json.dumps(value)}'
        rows = ",\n".join(f"    {json.dumps(row)}" for row in value)
        return f'  "{name}": [\n{rows}\n  ]'

    return "{\n" + ",\n".join(field(name, value) for name, value in model.items()) + "\n}"
