"""How often `evaluate`'s intervals cover the truth on adaptive logs, and how fast it reads.

python -m benchmarks.context.evaluation coverage [--logs 400]
python -m benchmarks.context.evaluation speed [--rows 1000000]
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from markov_bandit import evaluate
from service.core.policies.contextual.sample import Columns, Sample
from service.lab.evaluation.estimates import Estimate
from service.lab.evaluation.evaluate import Estimator

_BATCH, _DRAWS = 50, 400


@dataclass(frozen=True)
class World:
    """Thompson sampling within each segment, kept from going below `floor` for any arm."""

    rates: list[list[float]]  # By segment, then by arm.
    floor: float
    rows: int = 2_000
    amounts: bool = False  # A click then brings a lognormal amount of mean 1.


WORLDS = {
    "equal arms": World([[0.3, 0.3, 0.3]], 0.005),
    "rare clicks": World([[0.02, 0.03, 0.05]], 0.01, rows=4_000),
    "hardly any floor": World([[0.2, 0.4, 0.5]], 0.0001),
    "segments": World([[0.2, 0.5, 0.3], [0.6, 0.3, 0.4]], 0.01),
    "revenue": World([[0.1, 0.15, 0.2]], 0.02, amounts=True),
}


def adaptive_log(world: World, seed: int) -> Sample:
    random, rates = np.random.default_rng(seed), np.array(world.rates)
    wins, losses, arms = np.ones(rates.shape), np.ones(rates.shape), rates.shape[1]
    batches = []
    for _ in range(world.rows // _BATCH):
        best = random.beta(wins, losses, (_DRAWS, *rates.shape)).argmax(axis=2)
        chances = np.eye(arms)[best].mean(axis=0) * (1 - arms * world.floor) + world.floor
        segments = random.integers(len(rates), size=_BATCH)
        played = random.multinomial(1, chances[segments]).argmax(axis=1)
        clicks = random.random(_BATCH) < rates[segments, played]
        np.add.at(wins, (segments, played), clicks)
        np.add.at(losses, (segments, played), ~clicks)
        batches.append((segments, played, clicks, chances[segments, played]))
    segments, played, clicks, propensities = map(np.concatenate, zip(*batches, strict=True))
    values = clicks * (random.lognormal(-0.5, 1, len(clicks)) if world.amounts else 1.0)
    contexts = Columns(len(values), categories={"segment": segments + 1})
    return Sample(contexts, np.arange(len(values)), played, values, propensities)


def estimates(world: World, seed: int) -> Iterator[tuple[Estimate, float]]:
    """Each target's estimate, and its true value for that log's visitors."""
    log = adaptive_log(world, seed)
    rates = np.array(world.rates)[log.contexts.categories["segment"] - 1]
    estimator = Estimator(log, [str(arm) for arm in range(rates.shape[1])])
    truths = {
        "logged": rates[log.rounds, log.arms].mean(),
        "uniform": rates.mean(),
        "contextual": rates[log.rounds, estimator.model.best_arms].mean(),
        **{f"arm:{arm}": mean for arm, mean in enumerate(rates.mean(axis=0))},
    }
    return ((estimator.estimate(target), float(truth)) for target, truth in truths.items())


def coverage(world: World, logs: int) -> dict[str, tuple[float, float, float]]:
    """By target: the share of intervals that hold the truth, their median width, and the share
    of logs that gave an interval."""
    found: dict[str, list[tuple[bool, float]]] = {}
    for seed in range(logs):
        for estimate, truth in estimates(world, seed):
            if estimate.interval:
                low, high = estimate.interval
                found.setdefault(estimate.target, []).append((low <= truth <= high, high - low))
    return {
        target: (float(held.mean()), float(np.median(widths)), len(held) / logs)
        for target, rows in found.items()
        for held, widths in [np.array(rows).T]
    }


def speed(rows: int) -> None:
    random = np.random.default_rng(0)
    arms, groups = random.integers(10, size=rows), random.integers(10, size=rows)
    numbers = random.normal(size=(4, rows)).round(4)
    clicks = random.random(rows) < 0.1 + 0.2 * (arms == groups) + 0.1 * (numbers[0] > arms / 5)
    columns = [arms, clicks.astype(int), random.uniform(0.09, 0.11, rows), groups, *numbers]
    features = ["group", "x0", "x1", "x2", "x3"]
    with tempfile.TemporaryDirectory() as folder:
        path, header = Path(folder, "log.csv"), ",".join(["arm,value,propensity", *features])
        np.savetxt(path, np.column_stack(columns), "%.9g", ",", header=header, comments="")
        wall, cpu = time.perf_counter(), time.process_time()
        found = evaluate(path, context_columns=features)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{rows:,} rows, {len(found.results)} targets: {wall:.1f} s, {cpu:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["coverage", "speed"])
    parser.add_argument("--logs", type=int, default=400)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    if options.measure == "speed":
        speed(options.rows)
        return
    for name, world in WORLDS.items():
        found = coverage(world, options.logs).items()
        cells = (
            f"{target} {held:.1%} of {given:.0%} ({width:.3f})"
            for target, (held, width, given) in found
        )
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
