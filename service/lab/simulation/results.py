"""What a comparison found, as objects, as JSON and as a table."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from service.core.families.base import Floats
from service.lab.simulation.verdicts import Seen, Verdicts, summarise_verdicts


@dataclass(frozen=True)
class Outcome:
    """One run: its regret at each checkpoint, and each arm's plays, and the sum of its values."""

    regret: Floats
    plays: Sequence[int]
    earned: float = 0.0
    looks: Sequence[Seen] = ()


@dataclass(frozen=True)
class Point:
    """The mean regret after that round, and its standard error."""

    round: int
    regret: float
    se: float | None


@dataclass(frozen=True)
class Result:
    """One policy over all its runs. A single run has no standard error.

    `plays` holds each arm's mean number of plays, and `regrets` each run's final regret.
    `earned_mean` is the sum of a run's rewards, or of its costs, averaged over the runs.
    """

    policy: str
    label: str
    regret_mean: float
    regret_se: float | None
    regret_p95: float
    curve: list[Point]
    plays: list[float]
    regrets: list[float]
    earned_mean: float = 0.0
    verdicts: Verdicts | None = None


def summarise(
    policy: str, label: str, checkpoints: Sequence[int], outcomes: Sequence[Outcome]
) -> Result:
    regret = np.array([outcome.regret for outcome in outcomes])
    runs, final = len(outcomes), regret[:, -1]
    curve = [
        Point(
            round_, float(at.mean()), float(at.std(ddof=1)) / math.sqrt(runs) if runs > 1 else None
        )
        for round_, at in zip(checkpoints, regret.T, strict=True)
    ]
    return Result(
        policy,
        label,
        regret_mean=curve[-1].regret,
        regret_se=curve[-1].se,
        regret_p95=float(np.quantile(final, 0.95)),
        curve=curve,
        plays=np.mean([outcome.plays for outcome in outcomes], axis=0).tolist(),
        regrets=final.tolist(),
        earned_mean=float(np.mean([outcome.earned for outcome in outcomes])),
        verdicts=summarise_verdicts([each.looks for each in outcomes])
        if outcomes[0].looks
        else None,
    )


def results_json(results: Sequence[Result]) -> dict[str, Any]:
    return {"results": [asdict(result) for result in results]}


def results_table(results: Sequence[Result], earned: str | None = None) -> Table:
    """`earned` is the heading of two more columns: the total of a run, and that for each play."""
    headings = ["Mean\nregret", "Standard\nerror", "95th\npercentile"]
    table = _table(*headings, *([earned, "A play"] if earned else []))
    for result in results:
        cells = list(map(figure, (result.regret_mean, result.regret_se, result.regret_p95)))
        if earned:
            cells += [figure(result.earned_mean), f"{result.earned_mean / sum(result.plays):#.4g}"]
        table.add_row(Text(result.label), *cells)
    return table


def verdicts_table(results: Sequence[Result]) -> Table:
    table = _table("Clear", "Wrongly", "Median\nround", "Clear\nor close", "Median\nround")
    for result in results:
        if found := result.verdicts:
            to_clear, to_close = (
                f"{rounds:,}" if rounds else "-"
                for rounds in (found.median_rounds_to_clear, found.median_rounds_to_close)
            )
            shares = f"{found.clear:.0%}", f"{found.wrong:.1%}"
            table.add_row(Text(result.label), *shares, to_clear, f"{found.close:.0%}", to_close)
    return table


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    table.add_column("Policy", overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def figure(number: float | None) -> str:
    """A regret for people to read, in whatever units rewards have."""
    if number is None:
        return "-"
    return f"{number:,.1f}" if abs(number) >= 1 else f"{number:.3g}"
