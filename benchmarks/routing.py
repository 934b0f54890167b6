"""`load_aware` beside three load balancers, as Markdown tables.

    python -m benchmarks.routing built-in | random | speed

`built-in` runs `tight` and `roomy`. `random` draws worlds from `--seed`. `speed` times a round.
A ratio is a mean cost over that of the best balancer.
"""

import math
import time
from collections import deque
from statistics import fmean, median
from typing import Any

import numpy as np
import typer

from benchmarks.changing_arms import heading, row
from markov_bandit import Bandit
from service.core.decision import Decision
from service.core.policies.load_aware.policy import LoadAware
from service.lab.routing.bandit_router import COSTS
from service.lab.routing.results import RoutingResult
from service.lab.routing.simulate import simulate_routing

MEAN_PER_MEDIAN = 1.24
KINDS = {  # The least and most span of medians, and traffic as a share of what saturates all.
    "Medians span 3 to 10 times": ((3, 10), (0.1, 0.7)),
    "Equal upstreams": ((1, 1), (0.1, 0.7)),
    "Overloaded": ((3, 10), (0.8, 1.5)),
}

app = typer.Typer(add_completion=False, help=__doc__)


def ratio(results: list[RoutingResult]) -> tuple[float, float]:
    """With its standard error, from runs that are paired."""
    ours, best = results[0], min(results[1:], key=lambda result: result.cost_mean)
    found = ours.cost_mean / best.cost_mean
    misses = np.array(ours.costs) - found * np.array(best.costs)
    return found, float(misses.std()) / math.sqrt(max(len(misses) - 1, 1)) / best.cost_mean


@app.command()
def built_in(runs: int = 6, seed: int = 0, jobs: int = 1) -> None:
    """Mean cost, 99th percentile and failures on the two built-in scenarios."""
    heading("Scenario", "Router", "Mean cost", "99th percentile", "Failures", "Ratio")
    for name in ("tight", "roomy"):
        results = simulate_routing(name, runs=runs, seed=seed, jobs=jobs).results
        for each in results:
            row(
                f"`{name}`",
                f"`{each.label}`",
                f"{each.cost_mean:.3f} ± {each.cost_se or 0:.3f}",
                f"{each.seconds_p99:.2f} s",
                f"{each.failure_share:.2%}",
                "{:.3f} ± {:.3f}".format(*ratio(results)) if each is results[0] else "",
            )


def random_world(rng: np.random.Generator, kind: str, most_requests: int) -> dict[str, Any]:
    """3 to 20 upstreams and 5 to 500 requests a second, for ten minutes or `most_requests`."""

    def log_uniform(low: float, high: float) -> float:
        return float(low * (high / low) ** rng.random())

    spans, loads = KINDS[kind]
    count, rate, span = int(rng.integers(3, 21)), log_uniform(5, 500), log_uniform(*spans)
    medians = log_uniform(0.1, 1.5) / span ** np.array([0, 1, *rng.random(count - 2)])
    sizes = (4 if span > 1 else 1) ** rng.random(count)
    saturating_rate = (sizes / (MEAN_PER_MEDIAN * medians)).sum()
    capacities = (sizes * rate / rng.uniform(*loads) / saturating_rate).round()
    upstreams = [
        {"median_seconds": float(seconds), "capacity": max(float(capacity), 1.0)}
        for seconds, capacity in zip(medians, capacities, strict=True)
    ]
    seconds = min(600, most_requests / rate)
    return {"upstreams": upstreams, "requests_per_second": rate, "seconds": seconds}


@app.command()
def random(worlds: int = 12, most_requests: int = 30_000, seed: int = 0) -> None:
    """Ratios over random worlds, one run each. The last two kinds get a third as many."""
    heading("Worlds", "Number", "Mean ratio", "Worst")
    for index, kind in enumerate(KINDS):
        rng, ratios = np.random.default_rng([seed, index]), []
        for world in range(max(2, worlds // 3 if index else worlds)):
            document = random_world(rng, kind, most_requests)
            ratios.append(ratio(simulate_routing(document, runs=1, seed=world).results)[0])
        error = np.std(ratios, ddof=1) / math.sqrt(len(ratios))
        row(kind, len(ratios), f"{fmean(ratios):.3f} ± {error:.3f}", f"{max(ratios):.2f}")


@app.command()
def speed(rounds: int = 5_000, repeats: int = 9) -> None:
    """Microseconds for one decision and its reward, with the median of the repeats."""
    noise = np.random.default_rng(0).lognormal(0, 0.6, rounds).tolist()
    heading("Arms", "Answered at once", "50 in flight")
    for arms in (10, 100, 10_000):
        cells = []
        for in_flight in (0, 50):
            bandit, pending, times = Bandit(COSTS, LoadAware(10), arms), deque[Decision](), []
            for _ in range(repeats):
                start = time.process_time()
                for size in noise:
                    pending.append(bandit.decide())
                    if len(pending) > in_flight:
                        decision = pending.popleft()
                        bandit.reward(decision, value=size * (0.2 + 0.5 * decision.arms[0] / arms))
                times.append((time.process_time() - start) / rounds * 1e6)
            cells.append(f"{median(times):.1f}")
        row(f"{arms:,}", *cells)


if __name__ == "__main__":
    app()
