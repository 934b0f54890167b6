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
    arm_column: log_options.ArmColumn = "arm",
    state_column: log_options.StateColumn = "state",
    time_column: log_options.TimeColumn = None,
    reward: log_options.Rewards = None,
    wide: log_options.Wide = False,
    levels: log_options.Levels = None,
    minimize: log_options.Minimize = False,
) -> None:
    """Warm-start an experiment from a log. The same log sent again within a day adds nothing."""
    from service.lab.importing import create_from_log, import_log, log_length
    from service.lab.remote import Remote

    columns = log_options.layout(
        arm_column, state_column, time_column, reward, wide, levels, minimize
    )
    if plays is not None and not create:
        raise BadInput("--plays is for a new experiment; add --create, or leave it out")
    with Remote(url, key) as server:
        if create:
            create_from_log(server, experiment, log, columns, 1 if plays is None else plays)
            columns = replace(columns, rewards=columns.rewards if levels else {})
        sent = import_log(server, experiment, log, columns, progress=True)
    log_options.warn(sent.warnings)
    print(
        f"{experiment} now has this log's {log_length(sent):,} observations "
        f"of {len(sent.arms):,} arms."
    )
