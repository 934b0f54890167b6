"""The verdict's false alarms and its power, through the real policies and statistics.

    python -m benchmarks.verdicts [PART]... [--runs N] [--policy NAME] [--only KIND]

The parts are false-clear, close, real-tests, power, top-two, plan and coverage. `real-tests` needs
--tests FILE: a CSV file with the columns test and rate, and a row for each arm.
"""

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, parallel_config

from benchmarks.verdicts.coverage import SHAPES, covered
from benchmarks.verdicts.false_clear import KINDS, LOOKS, can_run, false_winners
from benchmarks.verdicts.races import ORDER_SIGMA, Finish, Race, run
from benchmarks.verdicts.running import POLICIES
from service.core.analysis.forecast import plan

T = TypeVar("T")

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
    """The policies take turns, so that each kind of traffic has that many runs in all."""
    policies, seeds = options.policy or ["thompson", "round_robin_klucb"], _seeds(options, 400)
    print(
        f"False winners in {len(seeds)} runs of {options.decisions:,} decisions and {LOOKS} looks"
    )
    _head("Traffic", "`clear`", "Plain intervals", "By policy")
    for kind in options.only or KINDS:
        able = [policy for policy in policies if can_run(policy, kind)]
        turns = [(able[seed % len(able)], kind, seed, options.decisions) for seed in seeds]
        ends = _each(false_winners, turns)
        wrong = Counter(turn[0] for turn, (clear, _) in zip(turns, ends, strict=True) if clear)
        by_policy = ", ".join(f"{count} under `{policy}`" for policy, count in wrong.items())
        _row(kind, *(f"{share:.2%}" for share in np.mean(ends, axis=0)), by_policy)


def close(options: argparse.Namespace) -> None:
    print("Arms at 5%, one of them better; a look every 100 decisions.")
    print(f"The median decisions to a verdict; the share with one by {options.most:,}; its loss.")
    _head("Policy", "Rewards", "Arms", "Runs", *(f"Better by {gap:.0%}" for gap in options.gaps))
    kinds = options.only or ["clicks", "revenue"]
    for policy, kind, arms in product(options.policy or POLICIES, kinds, options.arms):
        # Two arms are quick, and come nearest to the tolerance.
        seeds, cells = _seeds(options, max(40 // arms, 4)), []
        for gap in options.gaps:
            rates = [0.05] * (arms - 1) + [0.05 * (1 + gap)]
            ends = _races(Race(rates, kind == "revenue", most=options.most), policy, seeds, "close")
            losses = [end.expected_loss for end in ends if end.decisions < np.inf]
            loss = f"; {np.mean(losses):.2%}" if losses else ""
            cells.append(f"{_quantile(ends)}; {len(losses) / len(ends):.0%}{loss}")
        _row(f"`{policy}`", kind, arms, len(seeds), *cells)


def real_tests(options: argparse.Namespace) -> None:
    if options.tests is None:
        return
    tests, seeds = defaultdict(list), _seeds(options, 100)
    for row in csv.DictReader(options.tests.read_text().splitlines()):
        tests[row["test"]].append(float(row["rate"]))
    chosen = np.random.default_rng(options.first_seed).permutation(list(tests))
    races = (Race(tests[test], most=options.most) for test in chosen)
    ends = _each(
        run, [(race, "fixed", seed, "close") for race, seed in zip(races, seeds, strict=False)]
    )
    loss = np.nanmean([end.loss for end in ends])
    print(f"{len(ends)} real tests, `fixed`: a median of {_quantile(ends)}, a loss of {loss:.2%}")


def power(options: argparse.Namespace) -> None:
    seeds = _seeds(options, 100)
    print(f"An even split, {len(seeds)} runs of up to 40,000 decisions, a look every 800")
    _head("Arms", "Clear for the better", "Median to `clear`")
    for name, race in POWER.items():
        ends = _races(race, "fixed", seeds, "clear", 800)
        _row(name, f"{np.mean([end.loss == 0 for end in ends]):.0%}", _quantile(ends))


def top_two(options: argparse.Namespace) -> None:
    seeds = _seeds(options, 100)
    print(f"Median decisions to `clear`, {len(seeds)} runs, batches of 500 or more")
    _head("Arms", "`fixed`", "`top_two`", "Ratio")
    for rates in MANY_ARMS:
        even, ours = (
            np.median([end.decisions for end in _races(Race(rates), policy, seeds, "clear", 500)])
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
        planned = plan(rate, lift, sd, arms)
        race = Race([rate] * (arms - 1) + [rate * (1 + lift)], orders)
        simulated = _quantile(_races(race, "fixed", seeds, "clear", planned // 30), 0.8)
        rewards = f"{'Orders' if orders else 'Clicks'} at {rate:.0%}"
        _row(rewards, f"{lift:.0%}", arms, f"{planned:,}", simulated)


def coverage(options: argparse.Namespace) -> None:
    seeds = _seeds(options, 100)
    print(f"`adjusted_interval` of {2 * len(seeds)} arms")
    _head("Rewards", "Covered at every look", "Width, in single-look intervals")
    for name in SHAPES:
        held, widths = zip(*_each(covered, [(name, seed) for seed in seeds]), strict=True)
        _row(name, f"{np.mean(held):.1%}", f"{np.median(widths) / 3.92:.2f}")


def _each(function: Callable[..., T], calls: Iterable[tuple[Any, ...]]) -> list[T]:
    return list(Parallel()(delayed(function)(*arguments) for arguments in calls))


def _races(race: Race, policy: str, seeds: range, until: str, every: int = 100) -> list[Finish]:
    return _each(run, [(race, policy, seed, until, every) for seed in seeds])


def _seeds(options: argparse.Namespace, usual: int) -> range:
    return range(options.first_seed, options.first_seed + (options.runs or usual))


def _quantile(ends: Iterable[Finish], share: float = 0.5) -> str:
    found = np.quantile([end.decisions for end in ends], share, method="inverted_cdf")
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
    "real-tests": real_tests,
    "power": power,
    "top-two": top_two,
    "plan": plans,
    "coverage": coverage,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--runs", type=int, help="by default it depends on the part")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--policy", action="append", choices=list(POLICIES))
    parser.add_argument("--only", action="append", choices=[*KINDS, "clicks", "revenue"])
    parser.add_argument("--decisions", type=int, default=20_000, help="in a run of false-clear")
    parser.add_argument("--most", type=int, default=3_000_000, help="decisions in a run of close")
    parser.add_argument("--arms", type=int, nargs="*", default=[2, 4, 10])
    parser.add_argument("--gaps", type=float, nargs="*", default=[0, 0.02, 0.05, 0.1, 0.5])
    parser.add_argument("--tests", type=Path)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    chosen_options = parser.parse_args()
    with parallel_config(n_jobs=chosen_options.jobs):
        for part in chosen_options.parts or PARTS:
            PARTS[part](chosen_options)
            print()
