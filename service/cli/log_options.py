"""The options of every command that reads a log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from service.lab.errors import BadInput

if TYPE_CHECKING:
    from service.lab.logs.plays import Layout

LogFile = Annotated[
    Path,
    typer.Argument(
        metavar="LOG.csv",
        help="A CSV, JSON Lines or Parquet file with one play a row, or an experiment's export.",
        show_default=False,
    ),
]
ArmColumn = Annotated[str, typer.Option(metavar="NAME", help="The column that names the arm.")]
StateColumn = Annotated[
    str, typer.Option(metavar="NAME", help="The column with the state that the arm was in.")
]
TimeColumn = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A column to order the rows by, if they are not in order."),
]
Rewards = Annotated[
    list[str] | None,
    typer.Option(
        "--reward",
        metavar="STATE=VALUE",
        help="A state's reward; repeat for each state. A numeric state is its own by default.",
    ),
]
Wide = Annotated[bool, typer.Option("--wide", help="Each column is an arm, and each row a step.")]
Levels = Annotated[
    int | None,
    typer.Option(metavar="N", help="Group numbers, such as latencies, into this many states."),
]
Minimize = Annotated[bool, typer.Option("--minimize", help="Lower values are better.")]
IgnoredColumns = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A column to leave out; repeatable.")
]
ContextColumns = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A feature known before the decision; repeatable."),
]


def warn(warnings: list[str]) -> None:
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)


def layout(
    arm_column: str,
    state_column: str,
    time_column: str | None,
    rewards: list[str] | None,
    wide: bool,
    levels: int | None,
    minimize: bool,
    ignore_column: list[str] | None = None,
    context_column: list[str] | None = None,
) -> "Layout":
    from service.lab.logs.cells import readings
    from service.lab.logs.plays import Layout

    given: dict[str, float] = {}
    for option in rewards or []:
        state, _, text = (part.strip() for part in option.rpartition("="))
        numbers = readings(text)
        if not state or not numbers:
            raise BadInput(f"--reward {option!r} must be a state and a number, as in good=1")
        if "," in text and len(set(numbers.values())) > 1:
            raise BadInput(f"--reward {option!r} is ambiguous; write the number without a comma")
        number = next(iter(numbers.values()))
        if given.setdefault(state, number) != number:
            raise BadInput(f"--reward gives the state {state!r} two rewards")
    named = tuple(ignore_column or ()), tuple(context_column or ())
    return Layout(arm_column, state_column, time_column, given, wide, levels, minimize, *named)
