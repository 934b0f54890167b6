"""What routers made of a scenario, as objects, as JSON, as a table and as a picture."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from service.lab.routing.scenario import RoutingScenario
from service.lab.routing.world import Requests

_CURVE_POINTS = 60
_TAIL_SHARES = np.geomspace(0.5, 0.001, 28)


@dataclass(frozen=True)
class RoutingResult:
    """One router over all its runs. A single run has no standard error.

    `seconds_p99` is of the time that callers waited, be it for an answer or a failure. `shares`
    has each upstream's share of requests, and `costs` each run's mean cost. `curve` pairs a time
    with the first run's mean cost around it, and `tail` a wait with the share that waited longer.
    """

    policy: str
    label: str
    cost_mean: float
    cost_se: float | None
    seconds_p99: float
    failure_share: float
    shares: list[float]
    costs: list[float]
    curve: list[tuple[float, float]]
    tail: list[tuple[float, float]]


def summarise(
    policy: str, label: str, scenario: RoutingScenario, runs: Sequence[Requests]
) -> RoutingResult:
    costs = np.array([run.costs for run in runs])
    seconds = np.concatenate([run.seconds for run in runs])
    chosen = np.concatenate([run.upstreams for run in runs])
    means = costs.mean(axis=1)
    spans = np.array_split(np.arange(scenario.requests), min(_CURVE_POINTS, scenario.requests))
    rate = scenario.requests_per_second
    return RoutingResult(
        policy,
        label,
        cost_mean=float(means.mean()),
        cost_se=float(means.std(ddof=1)) / math.sqrt(len(runs)) if len(runs) > 1 else None,
        seconds_p99=float(np.quantile(seconds, 0.99)),
        failure_share=float((costs >= scenario.timeout_seconds).mean()),
        shares=(np.bincount(chosen, minlength=len(scenario.upstreams)) / len(chosen)).tolist(),
        costs=means.tolist(),
        curve=[(float(span.mean()) / rate, float(costs[0, span].mean())) for span in spans],
        tail=list(
            zip(np.quantile(seconds, 1 - _TAIL_SHARES).tolist(), _TAIL_SHARES.tolist(), strict=True)
        ),
    )


@dataclass(frozen=True)
class RoutingSimulation:
    """What `simulate` found for a routing scenario. Index it by a router's label."""

    scenario: str
    upstreams: list[str]
    rounds: int
    runs: int
    seed: int
    results: list[RoutingResult]

    def __getitem__(self, label: str) -> RoutingResult:
        return {result.label: result for result in self.results}[label]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def view(self) -> RenderableType:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        table.add_column("Router", overflow="fold")
        for heading in ("Mean cost", "Standard error", "99th percentile", "Failures"):
            table.add_column(heading, justify="right", overflow="fold")
        for result in self.results:
            error = "-" if result.cost_se is None else f"{result.cost_se:.2g}"
            cost, tail = f"{result.cost_mean:#.4g}", f"{result.seconds_p99:#.3g} s"
            table.add_row(Text(result.label), cost, error, tail, f"{result.failure_share:.2%}")
        heading = (
            f"Routing to {len(self.upstreams):,} upstreams; "
            f"requests: {self.rounds:,}, runs: {self.runs:,}, seed: {self.seed}\n"
        )
        return Group(Text(heading), table)

    def plot(self, path: str | Path) -> None:
        """Draws the cost through the first run and the tail of waits, as the file's ending says."""
        from service.lab.simulation.charts import Chart, Line, save_charts

        costs = [Line(each.label, *np.transpose(each.curve)) for each in self.results]
        tails = [Line(each.label, *np.transpose(each.tail)[::-1]) for each in self.results]
        charts = [
            Chart(f"{self.scenario}: the first run", "Seconds", "Mean cost", costs),
            Chart("All runs", "Share of requests that wait longer", "Seconds", tails, log_x=True),
        ]
        save_charts(charts, Path(path))
