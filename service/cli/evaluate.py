"""`markov-bandit evaluate`."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from service.cli import log_options, run_options
from service.lab.errors import BadInput

if TYPE_CHECKING:
    from service.lab.evaluation.evaluate import Evaluation
    from service.lab.evaluation.logged_plays import Split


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
    context_column: log_options.ContextColumns = None,
    ignore_column: log_options.IgnoredColumns = None,
    split: Annotated[
        str | None,
        typer.Option(help="A plain A/B test's shares, if not logged: even, or a=0.9,b=0.1."),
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
        split=None if split is None else _split(split),
        ignored_columns=ignore_column or (),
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


def _split(text: str) -> "Split":
    if text.strip().lower() == "even":
        return "even"
    # An arm's name may hold a comma or an equals sign, so only a number ends an entry.
    entries = re.findall(r"(.+?)=\s*(\d*\.?\d+)%?\s*(?:,|$)", text)
    shares = {name.strip(): float(share) for name, share in entries}
    if len(shares) < max(len(entries), 1) or not re.search(r"=\s*[\d.]+%?[\s,]*$", text):
        raise BadInput(f"--split {text!r} must be even, or each arm once, as in a=0.9,b=0.1")
    return shares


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
