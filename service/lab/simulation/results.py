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


@dataclass(frozen=True)
class Outcome:
    """One run: its regret at each checkpoint, and each arm's plays."""

    regret: Floats
    plays: Sequence[int]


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
    """

    policy: str
    label: str
    regret_mean: float
    regret_se: float | None
    regret_p95: float
    curve: list[Point]
    plays: list[float]
    regrets: list[float]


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
    )


def results_json(results: Sequence[Result]) -> dict[str, Any]:
    return {"results": [asdict(result) for result in results]}


def results_table(results: Sequence[Result]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    table.add_column("Policy", overflow="fold")
    for heading in ("Mean regret", "Standard error", "95th percentile"):
        table.add_column(heading, justify="right", overflow="fold")
    for result in results:
        figures = (result.regret_mean, result.regret_se, result.regret_p95)
        table.add_row(Text(result.label), *map(figure, figures))
    return table


def figure(number: float | None) -> str:
    """A regret for people to read, in whatever units rewards have."""
    if number is None:
        return "-"
    return f"{number:,.1f}" if abs(number) >= 1 else f"{number:.3g}"
