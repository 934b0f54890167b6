"""Mean reward on labelled tables, beside the peers' at their best setting for each table.

.venv-peers/bin/python -m benchmarks.context.tables TABLE.csv ... [--only contextual]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.context.peers import LinUCB, VowpalWabbit
from service.lab.replaying.labelled import LabelledTable, play, replay_table
from service.lab.replaying.players import ContextPlayer


def contextual(path: Path, options: argparse.Namespace) -> float:
    found = replay_table(path, options.label, rounds=options.rounds, runs=options.runs, jobs=1)
    return float(found["contextual"].earned_mean / options.rounds)


def peer(kind: type[LinUCB | VowpalWabbit], path: Path, options: argparse.Namespace) -> float:
    table = LabelledTable.read(path, options.label)

    def earned(player: ContextPlayer, run: int) -> float:
        return float(play(table, player, options.rounds, 0, run).earned / options.rounds)

    runs = range(options.runs)
    return max(float(np.mean([earned(kind(table, s), run) for run in runs])) for s in kind.SETTINGS)


PLAYERS: dict[str, Callable[[Path, argparse.Namespace], float]] = {
    "contextual": contextual,
    "vowpal-wabbit": partial(peer, VowpalWabbit),
    "linucb": partial(peer, LinUCB),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--label", default="label")
    parser.add_argument("--rounds", type=int, default=5_000)
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=PLAYERS, default=list(PLAYERS))
    options = parser.parse_args()
    print("| Table |", " | ".join(options.only), "|")
    rows = []
    for path in options.tables:
        rows.append([PLAYERS[name](path, options) for name in options.only])
        print(f"| {path.stem} |", " | ".join(f"{mean:.3f}" for mean in rows[-1]), "|", flush=True)
    print("| Mean |", " | ".join(f"{mean:.3f}" for mean in np.mean(rows, axis=0)), "|")


if __name__ == "__main__":
    main()
