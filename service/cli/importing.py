"""`markov-bandit import`."""

from typing import Annotated

import typer

from service.cli.log_options import ArmColumn, LogFile, Rewards, StateColumn, TimeColumn, layout
from service.cli.remote_options import AccessKey, Url


def import_history(
    experiment: Annotated[str, typer.Argument(metavar="KEY", help="The experiment's key.")],
    log: LogFile,
    url: Url,
    key: AccessKey = None,
    arm_column: ArmColumn = "arm",
    state_column: StateColumn = "state",
    time_column: TimeColumn = None,
    reward: Rewards = None,
) -> None:
    """Warm-start an experiment from a log. The same log sent again within a day adds nothing."""
    from service.lab.logs.importing import import_log, log_length
    from service.lab.remote import Remote

    columns = layout(arm_column, state_column, time_column, reward)
    with Remote(url, key) as server:
        sent = import_log(server, experiment, log, columns, progress=True)
    print(
        f"{experiment} now has this log's {log_length(sent):,} observations "
        f"of {len(sent.arms):,} arms."
    )
