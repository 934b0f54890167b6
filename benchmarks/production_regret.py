"""The regret of `thompson` under moving base rates, with revenue and in slots.

    python -m benchmarks.production_regret [--only PATTERN] [--runs 200] [--propensities]

It plays the built-in scenarios with the policy that serves and its defaults. With 200 runs it
takes about an hour and a half of one core.
"""

import argparse
import re

import numpy as np

from service.lab.simulation.simulate import simulate

TARGETS = {
    "lagree": 45,
    "carousel": 270,
    "revenue": 7800,
    "steady": 125,
    "launch": 140,
    "growth": 150,
    "weekly": 135,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the scenarios' names")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--propensities", action="store_true", help="draw from stored weights")
    parser.add_argument("--jobs", type=int, help="processes; by default one a core")
    options = parser.parse_args()
    policy = {"name": "thompson"} | ({"propensities": True} if options.propensities else {})
    print("| Scenario | Runs | Regret | Standard error | Median | Target |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, target in TARGETS.items():
        if re.search(options.only, name):
            (result,) = simulate(
                name, [policy], runs=options.runs, seed=options.seed, looks=0, jobs=options.jobs
            ).results
            print(
                f"| {name} | {options.runs} | {result.regret_mean:,.1f} "
                f"| {result.regret_se or 0:,.1f} | {np.median(result.regrets):,.1f} | {target:,} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
