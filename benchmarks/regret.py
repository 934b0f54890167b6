"""The regret table of docs/results.md, measured with the policies that serve.

    python -m benchmarks.regret [--traces FOLDER] [--keep FOLDER] [--only PATTERN] [--minutes 5]

Runs come in batches, and batch n has the seed n for every policy, so policies meet the same
sequences. Rare long lock-ins make some cells need many more runs than others. It all takes about
three hours of one core. `--minutes` stops early with fewer runs in every cell, and with `--keep`
a later call goes on from there.
"""

import argparse
import json
import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from joblib import Parallel, delayed

from service.core.families.base import lower_bound_constant
from service.core.model import Model
from service.lab.logs.log import DEFAULT_LAYOUT
from service.lab.replaying.replay import recorded_arms
from service.lab.simulation.charts import plot_regret
from service.lab.simulation.contenders import Entry, contenders
from service.lab.simulation.engine import compare
from service.lab.simulation.results import Outcome, Result, summarise
from service.lab.simulation.scenario import load_scenario
from service.lab.simulation.world import World

ROUNDS_PER_BATCH = 250_000
PLOTTED = ("komiyama-2", "sticky-0.05", "moulos")
POLICIES: dict[str, Entry] = {
    "Algorithm 1": "round_robin_klucb",
    "klucb": "klucb",
    "klucb, c = 0": {"name": "klucb", "loglog_weight": 0},
    "thompson": "thompson",
    "thompson, learned": {"name": "thompson", "learn_dynamics": True},
    "Beta Thompson": "beta_thompson",
    "UCB1": "ucb1",
}


@dataclass(frozen=True)
class Row:
    """A scenario, or a log and its `plays`, with the batches to run of each of `POLICIES`."""

    name: str
    rounds: int
    batches: tuple[int, ...]
    plays: int | None = None

    def build(self, traces: Path) -> tuple[Model, World]:
        if self.plays is None:
            scenario = load_scenario(self.name)
            model, arms = scenario.build()
            return model, World(arms, scenario.plays, self.rounds)
        _, spec, recordings = recorded_arms(traces / self.name, DEFAULT_LAYOUT, None)
        return spec.build(), World(recordings, self.plays, self.rounds)


ROWS = (
    Row("komiyama-1", 10_000, (2, 0, 2, 50, 50, 50, 1)),
    Row("komiyama-2", 10_000, (1, 0, 1, 2, 2, 2, 1)),
    Row("garivier-cappe", 10_000, (1, 0, 1, 2, 2, 2, 1)),
    Row("sticky-0.05", 50_000, (4, 0, 0, 190, 290, 160, 330)),
    Row("sticky-0.01", 50_000, (2, 0, 0, 80, 100, 110, 135)),
    Row("radio_5g_cqi.csv", 10_000, (3, 0, 0, 0, 8, 8, 2), plays=2),
    Row("servers_uptime.csv", 10_000, (1, 0, 0, 0, 7, 8, 1), plays=2),
    Row("radio_ble_slots.csv", 10_000, (3, 0, 0, 0, 36, 36, 1), plays=1),
    Row("moulos", 1_000_000, (5, 4, 0, 0, 0, 0, 0)),
)


@dataclass(frozen=True)
class Cell:
    """One policy in one scenario. Its batches are saved in `keep`."""

    scenario: str
    label: str
    batches: int
    model: Model
    world: World
    keep: Path

    def file(self, batch: int) -> Path:
        return self.keep / f"{self.scenario} {self.label} {batch}.json"

    def run(self, batch: int) -> None:
        field = contenders([POLICIES[self.label]], self.model, len(self.world.arms))
        runs = math.ceil(ROUNDS_PER_BATCH / self.world.rounds)
        (result,) = compare(self.world, field, runs, seed=batch, jobs=1)
        self.file(batch).write_text(json.dumps([[p.regret for p in result.curve], result.regrets]))

    def result(self) -> Result | None:
        """Over the batches run so far."""
        files = filter(Path.exists, map(self.file, range(self.batches)))
        saved = [json.loads(file.read_text()) for file in files]
        regrets = [regret for _, finals in saved for regret in finals]
        if len(regrets) < 2:
            return None
        curves = [Outcome(np.array(curve), ()) for curve, _ in saved]
        return replace(
            summarise(self.label, self.label, self.world.checkpoints(), curves),
            regret_se=float(np.std(regrets, ddof=1)) / math.sqrt(len(regrets)),
            regret_p95=float(np.quantile(regrets, 0.95)),
            regrets=regrets,
        )


def cells(traces: Path | None, only: str, keep: Path) -> Iterator[Cell]:
    for row in ROWS:
        if row.plays is None or traces:
            model, world = row.build(traces or Path())
            for label, batches in zip(POLICIES, row.batches, strict=True):
                if batches and re.search(only, f"{row.name} {label}"):
                    yield Cell(row.name, label, batches, model, world, keep)


def run_missing(table: list[Cell], minutes: float, jobs: int) -> None:
    """Advances all cells evenly, and starts no batch once the time is up."""
    missing = [
        (cell, n) for cell in table for n in range(cell.batches) if not cell.file(n).exists()
    ]
    missing.sort(key=lambda task: task[1] / task[0].batches)
    deadline = time.monotonic() + 60 * minutes
    tasks = (delayed(cell.run)(n) for cell, n in missing if time.monotonic() < deadline)
    Parallel(jobs, pre_dispatch="n_jobs", batch_size=1)(tasks)


def slope(result: Result) -> float:
    """The regret added for each unit of ln t, over the last tenfold of rounds."""
    late = [point for point in result.curve if 10 * point.round >= result.curve[-1].round]
    return float(np.polyfit(np.log([p.round for p in late]), [p.regret for p in late], 1)[0])


def print_table(table: list[Cell]) -> None:
    print("| Scenario | Policy | Runs | Regret | Standard error | 95th percentile | Slope |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for cell in table:
        if result := cell.result():
            print(
                f"| {cell.scenario} | {cell.label} | {len(result.regrets)} "
                f"| {result.regret_mean:,.1f} | {(result.regret_se or 0) / result.regret_mean:.1%} "
                f"| {result.regret_p95:,.0f} | {slope(result):,.1f} |"
            )


def plot(table: list[Cell], folder: Path) -> None:
    for scenario in PLOTTED:
        row = [cell for cell in table if cell.scenario == scenario]
        if results := [result for cell in row if (result := cell.result())]:
            family, world = row[0].model.family, row[0].world
            means = [arm.mean for arm in world.arms]
            constant = lower_bound_constant(family, means, world.plays) if family else None
            plot_regret(results, constant, scenario, folder / f"regret-{scenario}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path, help="a folder with the three recorded logs")
    parser.add_argument("--keep", type=Path, help="a folder in which to save and find batches")
    parser.add_argument("--only", default="", help="a pattern for 'scenario policy'")
    parser.add_argument("--minutes", type=float, default=math.inf)
    parser.add_argument("--plots", type=Path, help="a folder for the plots")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        keep = options.keep or Path(scratch)
        keep.mkdir(exist_ok=True)
        table = list(cells(options.traces, options.only, keep))
        run_missing(table, options.minutes, options.jobs)
        print_table(table)
        if options.plots:
            plot(table, options.plots)


if __name__ == "__main__":
    main()
