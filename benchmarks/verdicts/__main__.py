"""The verdict's false alarms and its power, through the real policies and statistics.

    python -m benchmarks.verdicts [PART]... [--runs N] [--policy NAME] [--only KIND]

The parts are false-clear, close, power, top-two, plan and coverage. With --tests FILE, `close`
also runs on real tests: a CSV file with the columns test and rate, and a row for each arm.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.verdicts.coverage import DIFFERENCES, SHAPES, covered, difference_covered
from benchmarks.verdicts.false_clear import KINDS, LOOKS, can_run, false_winners
from benchmarks.verdicts.races import ORDER_SIGMA, Race, run
from benchmarks.verdicts.running import POLICIES
from service.core.analysis.forecast import plan

POWER = {
    "5% against 6%": Race((0.05, 0.06), most=40_000),
    "The same, base rate tripling in a step": Race(
        (0.05, 0.06), base=lambda rounds: (1 + 2 * (rounds > 14_800)) / 2.26, most=40_000
    ),
    "The same, base rate weekly and falling": Race(
        (0.05, 0.06),
        base=lambda rounds: (2 - rounds / 40_000) * (1 + 2 * (rounds % 10_000 > 7143)) / 2.306,
        most=40_000,
    ),
    "Revenue, 8% against 12% ordering": Race((0.08, 0.12), orders=True, most=40_000),
}
MANY_ARMS = (
    (0.06, 0.05),
    (0.06, 0.05, 0.045, 0.04, 0.03),
    (0.06, 0.05, 0.05, 0.045, 0.04, 0.04, 0.035, 0.03, 0.03, 0.02),
)
PLANS = ((0.05, 0.2, 2, False), (0.3, 0.1, 4, False), (0.02, 0.5, 10, False), (0.1, 0.3, 2, True))


def false_clear(options: argparse.Namespace) -> None:
    policies, seeds = options.policy or ["thompson", "round_robin_klucb"], _seeds(options, 400)
    print(
        f"False winners in {len(seeds)} runs of {options.decisions:,} decisions and {LOOKS} looks"
    )
    _head("Traffic", *(name for policy in policies for name in (f"`{policy}`", "Plain intervals")))
    for kind in options.only or KINDS:
        shares = []
        for policy in policies:
            runs = [
                false_winners(policy, kind, seed, options.decisions)
                for seed in seeds
                if can_run(policy, kind)
            ]
            shares += [f"{share:.1%}" for share in np.mean(runs, axis=0)] if runs else ["", ""]
        _row(kind, *shares)


def close(options: argparse.Namespace) -> None:
    seeds = _seeds(options, 100)
    print(f"Arms at 5%, one of them better; a look every 100 decisions; {len(seeds)} runs.")
    print(
        f"The median decisions to a verdict; the share with one by {options.most:,}; its mean loss."
    )
    _head("Policy", "Rewards", "Arms", *(f"Better by {gap:.0%}" for gap in options.gaps))
    kinds = options.only or ["clicks", "revenue"]
    for policy, kind, arms in product(options.policy or POLICIES, kinds, options.arms):
        cells = []
        for gap in options.gaps:
            race = Race(
                [0.05] * (arms - 1) + [0.05 * (1 + gap)], kind == "revenue", most=options.most
            )
            ends = [run(race, policy, seed, "close") for seed in seeds]
            losses = [end.expected_loss for end in ends if end.decisions < np.inf]
            loss = f"; {np.mean(losses):.2%}" if losses else ""
            cells.append(
                f"{_quantile(end.decisions for end in ends)}; {len(losses) / len(ends):.0%}{loss}"
            )
        _row(f"`{policy}`", kind, arms, *cells)
    if options.tests:
        tests = defaultdict(list)
        for row in csv.DictReader(options.tests.read_text().splitlines()):
            tests[row["test"]].append(float(row["rate"]))
        chosen = np.random.default_rng(options.first_seed).permutation(list(tests))[: len(seeds)]
        ends = [
            run(Race(tests[test], most=options.most), "fixed", seed, "close")
            for seed, test in enumerate(chosen)
        ]
        median, loss = (
            _quantile(end.decisions for end in ends),
            np.nanmean([end.loss for end in ends]),
        )
        print(f"\n{len(ends)} real tests under `fixed`: a median of {median}, a loss of {loss:.2%}")


def power(options: argparse.Namespace) -> None:
    seeds = _seeds(options, 100)
    print(f"An even split, {len(seeds)} runs of up to 40,000 decisions, a look every 800")
    _head("Arms", "Clear for the better", "Median to `clear`")
    for name, race in POWER.items():
        ends = [run(race, "fixed", seed, "clear", 800) for seed in seeds]
        _row(
            name,
            f"{np.mean([end.loss == 0 for end in ends]):.0%}",
            _quantile(end.decisions for end in ends),
        )


def top_two(options: argparse.Namespace) -> None:
    seeds = _seeds(options, 100)
    print(f"Median decisions to `clear`, {len(seeds)} runs, batches of 500 or more")
    _head("Arms", "`fixed`", "`top_two`", "Ratio")
    for rates in MANY_ARMS:
        even, ours = (
            np.median([run(Race(rates), policy, seed, "clear", 500).decisions for seed in seeds])
            for policy in ("fixed", "top_two")
        )
        _row(len(rates), f"{even:,.0f}", f"{ours:,.0f}", f"{ours / even:.2f}")


def plans(options: argparse.Namespace) -> None:
    seeds = _seeds(options, 200)
    print(f"The decisions by which 80% of {len(seeds)} even splits were `clear`")
    _head("Rewards", "Lift", "Arms", "Planned", "Simulated")
    for rate, lift, arms, orders in PLANS:
        between = rate * (1 + lift / 2)
        sd = float(between * np.exp(ORDER_SIGMA**2) - between**2) ** 0.5 if orders else None
        planned, race = (
            plan(rate, lift, sd, arms),
            Race([rate] * (arms - 1) + [rate * (1 + lift)], orders),
        )
        times = (run(race, "fixed", seed, "clear", planned // 30).decisions for seed in seeds)
        _row(
            f"{'Orders' if orders else 'Clicks'} at {rate:.0%}",
            f"{lift:.0%}",
            arms,
            f"{planned:,}",
            _quantile(times, 0.8),
        )


def coverage(options: argparse.Namespace) -> None:
    seeds, policies = _seeds(options, 400), options.policy or list(POLICIES)
    print(f"One arm against another, both intervals at all 40 looks, {len(seeds)} runs")
    _head("Rewards", *(f"`{policy}`" for policy in policies))
    for name in DIFFERENCES:
        shares = (
            np.mean([difference_covered(name, policy, seed) for seed in seeds])
            for policy in policies
        )
        _row(name, *(f"{share:.1%}" for share in shares))
    print(f"\n`adjusted_interval` of {2 * len(seeds)} arms")
    _head("Rewards", "Covered at every look", "Width, in single-look intervals")
    for name in SHAPES:
        held, widths = zip(*(covered(name, seed) for seed in seeds), strict=True)
        _row(name, f"{np.mean(held):.1%}", f"{np.median(widths) / 3.92:.2f}")


def _seeds(options: argparse.Namespace, usual: int) -> range:
    return range(options.first_seed, options.first_seed + (options.runs or usual))


def _quantile(decisions: Iterable[float], share: float = 0.5) -> str:
    found = np.quantile(list(decisions), share, method="inverted_cdf")
    return f"{found:,.0f}" if found < np.inf else "never"


def _head(*titles: str) -> None:
    print()
    _row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


PARTS = {
    "false-clear": false_clear,
    "close": close,
    "power": power,
    "top-two": top_two,
    "plan": plans,
    "coverage": coverage,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--runs", type=int, help="100 to 400, by the part")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--policy", action="append", choices=list(POLICIES))
    parser.add_argument("--only", action="append", choices=[*KINDS, "clicks", "revenue"])
    parser.add_argument("--decisions", type=int, default=20_000, help="in a run of false-clear")
    parser.add_argument("--most", type=int, default=3_000_000, help="decisions in a run of close")
    parser.add_argument("--arms", type=int, nargs="*", default=[2, 4, 10])
    parser.add_argument("--gaps", type=float, nargs="*", default=[0, 0.02, 0.05, 0.1, 0.2, 0.5])
    parser.add_argument("--tests", type=Path)
    chosen_options = parser.parse_args()
    for part in chosen_options.parts or PARTS:
        PARTS[part](chosen_options)
        print()
