"""The regret table of docs/policies.md, measured with the policies that serve.

    python -m benchmarks.regret [--traces FOLDER] [--keep FOLDER] [--only PATTERN] [--share 0.1]

Runs come in batches, and batch n has the seed n for every policy, so policies meet the same
sequences. Rare long lock-ins make some cells need many more runs than others. It all takes about
two hours of one core; `--keep` saves each batch, so that a later call goes on from there.
"""

import argparse
import json
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from service.core.families.base import Floats
from service.core.families.lower_bound import lower_bound_constant
from service.core.model import Model
from service.lab.contenders import Entry, contenders
from service.lab.engine import compare
from service.lab.log import DEFAULT_LAYOUT
from service.lab.plot import plot_regret
from service.lab.replay_world import recorded_arms
from service.lab.results import Outcome, Result, summarise
from service.lab.scenario import load_scenario
from service.lab.world import World

ROUNDS_PER_BATCH = 250_000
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
    Row("komiyama-1", 10_000, (2, 0, 3, 16, 16, 16, 1)),
    Row("komiyama-2", 10_000, (1, 0, 1, 3, 3, 2, 1)),
    Row("garivier-cappe", 10_000, (1, 0, 1, 4, 4, 2, 1)),
    Row("sticky-0.05", 50_000, (6, 0, 10, 30, 40, 180, 0)),
    Row("sticky-0.01", 50_000, (6, 0, 0, 40, 50, 90, 0)),
    Row("radio_5g_cqi.csv", 10_000, (1, 0, 0, 0, 7, 7, 2), plays=2),
    Row("servers_uptime.csv", 10_000, (1, 0, 0, 0, 6, 10, 1), plays=2),
    Row("radio_ble_slots.csv", 10_000, (2, 0, 0, 0, 24, 24, 1), plays=1),
    Row("moulos", 1_000_000, (10, 8, 0, 0, 0, 0, 0)),
)


def measure(
    row: Row, model: Model, world: World, label: str, batches: int, keep: Path, jobs: int | None
) -> Result:
    (contender,) = contenders([POLICIES[label]], model, len(world.arms))
    runs = math.ceil(ROUNDS_PER_BATCH / row.rounds)
    curves: list[Floats] = []
    regrets: list[float] = []
    for seed in range(batches):
        saved = keep / f"{row.name} {label} {seed}.json"
        if not saved.exists():
            (batch,) = compare(world, [contender], runs, seed, jobs=jobs)
            saved.write_text(json.dumps([[point.regret for point in batch.curve], batch.regrets]))
        curve, finals = json.loads(saved.read_text())
        curves.append(np.array(curve))
        regrets += finals
    by_batch = summarise(
        contender.policy, label, world.checkpoints(), [Outcome(curve, ()) for curve in curves]
    )
    error = float(np.std(regrets, ddof=1)) / math.sqrt(len(regrets)) if len(regrets) > 1 else None
    worst = float(np.quantile(regrets, 0.95))
    return replace(by_batch, regret_se=error, regret_p95=worst, regrets=regrets)


def slope(result: Result) -> float:
    """The regret added for each unit of ln t, over the last tenfold of rounds."""
    late = [point for point in result.curve if 10 * point.round >= result.curve[-1].round]
    return float(np.polyfit(np.log([p.round for p in late]), [p.regret for p in late], 1)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path, help="a folder with the three recorded logs")
    parser.add_argument("--keep", type=Path, help="a folder in which to save and find batches")
    parser.add_argument("--only", default="", help="a pattern for 'scenario policy'")
    parser.add_argument("--share", type=float, default=1.0, help="run this share of the batches")
    parser.add_argument("--plots", type=Path, help="a folder for each scenario's plot")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    print("| Scenario | Policy | Runs | Regret | Standard error | 95th percentile | Slope |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as scratch:
        keep = options.keep or Path(scratch)
        keep.mkdir(exist_ok=True)
        for row in ROWS:
            if row.plays is None or options.traces:
                report(row, options, keep)


def report(row: Row, options: argparse.Namespace, keep: Path) -> None:
    wanted = {
        label: math.ceil(options.share * batches)
        for label, batches in zip(POLICIES, row.batches, strict=True)
        if batches and re.search(options.only, f"{row.name} {label}")
    }
    if not wanted:
        return
    model, world = row.build(options.traces)
    results = []
    for label, batches in wanted.items():
        results.append(result := measure(row, model, world, label, batches, keep, options.jobs))
        print(
            f"| {row.name} | {label} | {len(result.regrets)} | {result.regret_mean:,.1f} "
            f"| {(result.regret_se or math.nan) / result.regret_mean:.1%} "
            f"| {result.regret_p95:,.0f} | {slope(result):,.1f} |",
            flush=True,
        )
    if options.plots and row.plays is None:
        means = [arm.mean for arm in world.arms]
        constant = model.family and lower_bound_constant(model.family, means, world.plays)
        plot_regret(results, constant, row.name, options.plots / f"regret-{row.name}.png")


if __name__ == "__main__":
    main()
