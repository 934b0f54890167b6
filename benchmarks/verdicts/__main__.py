"""The verdict's false alarms and its power, through the real policies and statistics.

    python -m benchmarks.verdicts [false-clear | power | coverage | control] [--runs N]

In full it takes about half an hour of one core.
"""

import argparse

import numpy as np

from benchmarks.verdicts.control import false_winners
from benchmarks.verdicts.coverage import SHAPES, covered
from benchmarks.verdicts.false_clear import KINDS, LOOKS, POLICIES, is_ever_clear
from benchmarks.verdicts.power import CONTESTS, DECISIONS, race


def false_clear(seeds: range, decisions: int, only: list[str]) -> None:
    print(
        f"Runs of {decisions:,} decisions with a false `clear` in {LOOKS} looks, of {len(seeds)}\n"
    )
    print("| Traffic |", " | ".join(f"`{policy}`" for policy in POLICIES), "|\n|---|--:|--:|")
    for kind in only or KINDS:
        shares = [
            f"{np.mean([is_ever_clear(policy, kind, seed, decisions) for seed in seeds]):.2%}"
            if kind in kinds
            else ""
            for policy, (_, kinds) in POLICIES.items()
        ]
        print(f"| {kind} |", " | ".join(shares), "|", flush=True)


def power(seeds: range) -> None:
    print(f"\nAn even split, {len(seeds)} runs of up to {DECISIONS:,} decisions\n")
    print(
        "| Arms | Clear for the better | Median to `clear` | Median to `close` or `clear` "
        "| Worse arm led then | Fixed-size test |\n|---|--:|--:|--:|--:|--:|"
    )
    for name, contest in CONTESTS.items():
        races = [race(name, seed) for seed in seeds]
        close = _median([each.close for each in races])
        if (fixed := contest.fixed_size()) is None:
            print(f"| {name} | | | {close} | | |", flush=True)
            continue
        right = np.mean([each.clear_leader == 1 for each in races])
        wrong = np.mean([each.close_leader == 0 for each in races])
        clear = _median([each.clear for each in races])
        print(
            f"| {name} | {right:.1%} | {clear} | {close} | {wrong:.1%} | {fixed:,.0f} |", flush=True
        )


def coverage(seeds: range) -> None:
    print(f"\n`adjusted_interval` of {2 * len(seeds)} arms\n")
    print("| Rewards | Covered at every look | Width, in single-look intervals |\n|---|--:|--:|")
    for name in SHAPES:
        shares, widths = zip(*(covered(name, seed) for seed in seeds), strict=True)
        print(f"| {name} | {np.mean(shares):.1%} | {np.median(widths) / 3.92:.2f} |", flush=True)


def control(seeds: range) -> None:
    clear, parted = np.mean([false_winners(seed) for seed in seeds], axis=0)
    print(f"\nBeta Thompson while the base rate goes from 3% to 15%, {len(seeds)} runs")
    print(f"Plain intervals parted in {parted:.0%}, and the verdict was `clear` in {clear:.0%}")


def _median(rounds: list[float]) -> str:
    median = float(np.median(rounds))
    return f"{median:,.0f}" if median <= DECISIONS else f"over {DECISIONS:,}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["false-clear", "power", "coverage", "control"])
    parser.add_argument("--runs", type=int, help="400 for false-clear and 100 for the others")
    parser.add_argument("--decisions", type=int, default=1500, help="in a run of false-clear")
    parser.add_argument("--only", action="append", choices=list(KINDS), default=[])
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    first = options.first_seed
    if options.part in (None, "false-clear"):
        false_clear(range(first, first + (options.runs or 400)), options.decisions, options.only)
    if options.part in (None, "power"):
        power(range(first, first + (options.runs or 100)))
    if options.part in (None, "coverage"):
        coverage(range(first, first + (options.runs or 100)))
    if options.part in (None, "control"):
        control(range(first, first + (options.runs or 100)))
