"""Measures `fit`'s bias on short arms beside its warning, and the speed of reading a log.

python -m benchmarks.logs [--rows 1000000]
"""

import argparse
import time
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from service.core.families.markov import MarkovFamily
from service.lab.fitting.fit import fit
from service.lab.logs.log import Log
from service.lab.logs.plays import Layout
from service.lab.logs.reading import read_log
from service.lab.simulation.sources import Chain

CHAINS = {
    "2 states, sticky": [[0.95, 0.05], [0.05, 0.95]],
    "2 states, lopsided": [[0.8, 0.2], [0.02, 0.98]],
    "3 states": [[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.05, 0.25, 0.7]],
}
PLAYS = 200_000
ARM_LENGTHS = (50, 200, 500, 1000, 5000)


def short_arms() -> None:
    print("| Chain | Plays of each arm | Fitted divergence / true | Warned |\n|---|--:|--:|---|")
    for name, transitions in CHAINS.items():
        rewards = [float(state) for state in range(len(transitions))]
        truth, chain = MarkovFamily(transitions, rewards), Chain(transitions, rewards)
        means = chain.mean - 0.05, chain.mean
        for length in ARM_LENGTHS:
            walks = (chain.steps(np.random.default_rng(arm)) for arm in range(PLAYS // length))
            runs = [[np.array([next(walk)[0] for _ in range(length)])] for walk in walks]
            arms = list(map(str, range(len(runs))))
            fitted = fit(Log(Path(name), arms, list(map(str, rewards)), rewards, runs))
            ratio = fitted.family.divergence(*means) / truth.divergence(*means)
            print(f"| {name} | {length:,} | {ratio:.2f} | {fitted.quality.short_arms} |")


def reading(rows: int) -> None:
    generator, start = np.random.default_rng(0), datetime(2024, 3, 9)
    latencies = generator.lognormal(5, 1, rows).round(1).tolist()
    with TemporaryDirectory() as folder:
        path = Path(folder) / "load.csv"
        lines = (
            f"{start + timedelta(seconds=row):%Y.%m.%d_%H.%M.%S},host-{row % 10},{latency}\n"
            for row, latency in enumerate(latencies)
        )
        path.write_text("time,arm,state\n" + "".join(lines))
        print(f"\n| Reading {rows:,} rows | CPU seconds |\n|---|--:|")
        for options, layout in (
            ("`--levels 4`", Layout(levels=4)),
            ("`--levels 4 --time-column time`", Layout(time_column="time", levels=4)),
        ):
            before = time.process_time()
            read_log(path, layout)
            print(f"| {options} | {time.process_time() - before:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    short_arms()
    reading(parser.parse_args().rows)
