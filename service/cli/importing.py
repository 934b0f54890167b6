"""`markov-bandit import`."""

from dataclasses import replace
from typing import Annotated

import typer

from service.cli import log_options
from service.cli.remote_options import AccessKey, Url
from service.lab.errors import BadInput


def import_history(
    experiment: Annotated[str, typer.Argument(metavar="KEY", help="The experiment's key.")],
    log: log_options.LogFile,
    url: Url,
    key: AccessKey = None,
    create: Annotated[
        bool,
        typer.Option(
            "--create", help="Create the experiment first, with a model fitted to the log."
        ),
    ] = False,
    plays: Annotated[
        int | None, typer.Option(help="With --create: arms in each decision. Default: 1.")
    ] = None,
    learn_dynamics: Annotated[
        bool,
        typer.Option("--learn-dynamics", help="With --create: learn each arm's own transitions."),
    ] = False,
    totals: Annotated[
        bool, typer.Option("--totals", help="The columns are arm, plays and total (successes).")
    ] = False,
    plays_column: Annotated[
        str, typer.Option(metavar="NAME", help="With --totals: the column that counts the plays.")
    ] = "plays",
    arm_column: log_options.ArmColumn = "arm",
    state_column: log_options.StateColumn = "state",
    time_column: log_options.TimeColumn = None,
    reward: log_options.Rewards = None,
    wide: log_options.Wide = False,
    levels: log_options.Levels = None,
    minimize: log_options.Minimize = False,
    ignore_column: log_options.IgnoredColumns = None,
    context_column: log_options.ContextColumns = None,
) -> None:
    """Warm-start an experiment from a log. The same log sent again within a day adds nothing."""
    from service.lab.connection import connect, experiment_on
    from service.lab.importing import create_from_log, import_log, import_totals

    layout = log_options.layout(
        arm_column,
        state_column,
        time_column,
        reward,
        wide,
        levels,
        minimize,
        ignore_column,
        context_column,
    )
    if (plays is not None or learn_dynamics) and not create:
        raise BadInput("--plays and --learn-dynamics are for a new experiment; add --create")
    if (learn_dynamics and totals) or (plays_column != "plays" and not totals):
        raise BadInput("--plays-column goes with --totals, and --learn-dynamics does not")
    plays, warnings = 1 if plays is None else plays, []
    with connect(url, key) as client:
        target = experiment_on(client, experiment)
        if totals:
            sent = import_totals(target, log, layout, plays_column, plays if create else None, True)
        else:
            if create:
                warnings = create_from_log(target, log, layout, plays, learn_dynamics)
                layout = replace(layout, rewards=layout.rewards if levels else {})
            sent = import_log(target, log, layout, progress=True)
    log_options.warn(sent.warnings + [each.replace("KEY", experiment) for each in warnings])
    print(f"{experiment} now has this log's {sent.plays:,} observations of {sent.arms:,} arms.")
