"""The regret of `thompson` under moving base rates, with revenue, in slots and after a break.

    python -m benchmarks.production_regret [--only PATTERN] [--runs 200] [--propensities]

It plays the built-in scenarios with the policy that serves and its defaults.
"""

import argparse
import re
from functools import partial

import numpy as np

from service.lab.simulation.scenario import load_scenario
from service.lab.simulation.simulate import simulate

TARGETS = {
    "lagree": 45,
    "carousel": 270,
    "revenue": 7800,
    "steady": 125,
    "launch": 140,
    "growth": 150,
    "weekly": 135,
    "break-to-0": 100,
    "break-to-3": 100,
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
            play = partial(
                simulate,
                name,
                [policy],
                runs=options.runs,
                seed=options.seed,
                looks=0,
                jobs=options.jobs,
            )
            regrets = np.array(play().results[0].regrets)
            if changes := load_scenario(name).arms[0].changes:  # Only what follows a break counts.
                regrets -= play(rounds=changes[0].round).results[0].regrets
            error = regrets.std(ddof=1) / len(regrets) ** 0.5
            print(
                f"| {name} | {options.runs} | {regrets.mean():,.1f} | {error:,.1f} "
                f"| {np.median(regrets):,.1f} | {target:,} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
