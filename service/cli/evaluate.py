"""`markov-bandit evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from service.cli import log_options, run_options

if TYPE_CHECKING:
    from service.lab.evaluation.evaluate import Evaluation


def evaluate(
    log: Annotated[
        Path,
        typer.Argument(
            metavar="LOG",
            help="CSV, JSON Lines or Parquet with one play a row, or an experiment's export.",
        ),
    ],
    target: Annotated[
        list[str] | None,
        typer.Option(help="logged, uniform, contextual or arm:NAME; repeatable. Default: all."),
    ] = None,
    arm_column: log_options.ArmColumn = "arm",
    value_column: Annotated[
        str, typer.Option(metavar="NAME", help="The column with the reward.")
    ] = "value",
    propensity_column: Annotated[
        str, typer.Option(metavar="NAME", help="The column with the chance that the arm had.")
    ] = "propensity",
    slot_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column with the arm's slot.")
    ] = None,
    context_column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A feature known before the decision; repeatable."),
    ] = None,
    minimize: Annotated[
        bool, typer.Option("--minimize", help="Values are costs: `contextual` seeks low ones.")
    ] = False,
    as_json: run_options.AsJson = False,
) -> None:
    """Estimate what other policies would have earned, from a log with propensities."""
    from service.lab.evaluation import evaluate as lab

    found = lab.evaluate(
        log,
        target,
        arm_column=arm_column,
        value_column=value_column,
        propensity_column=propensity_column,
        slot_column=slot_column,
        context_columns=context_column or (),
        minimize=minimize,
    )
    log_options.warn(found.warnings)
    notes = [f"{result.target}: {result.note}" for result in found.results if result.note]
    if as_json:
        log_options.warn(notes)
        print(json.dumps(found.to_json()))
        return
    print(f"{'Cost' if minimize else 'Reward'} per row, from {found.rows:,} rows\n")
    Console().print(_results_table(found))
    if notes:
        print("", *(f"* {note}" for note in notes), sep="\n")


def _results_table(found: "Evaluation") -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    table.add_column("Target", overflow="fold")
    for heading in ("Estimate", "95% interval", "Effective rows"):
        table.add_column(heading, justify="right", overflow="fold")
    for result in found.results:
        cells = ["-", "-"]
        if result.interval and result.estimate is not None:
            low, high = result.interval
            digits = _digits(result.estimate, high - low)
            cells = [f"{result.estimate:.{digits}g}", f"{low:.{digits}g} to {high:.{digits}g}"]
        name = Text(result.target + " *" * bool(result.note))
        table.add_row(name, *cells, f"{result.effective_rows:,.1f}")
    return table


def _digits(estimate: float, width: float) -> int:
    """Enough to tell the interval's ends apart."""
    return next(
        (digits for digits in range(4, 12) if width * 10 ** (digits - 2) > abs(estimate)), 4
    )
