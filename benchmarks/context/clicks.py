"""Rare clicks and 20 features of noise: what context costs, and what it gains in two segments.

python -m benchmarks.context.clicks [--rounds 100000] [--runs 5] [--seed 100]
"""

import argparse
from collections.abc import Sequence

import numpy as np

from markov_bandit import Bandit, Contextual, Thompson, Trainer
from service.lab.replaying.labelled import CLICKS

Rates = Sequence[Sequence[float]]
"""By segment, then by arm. Segments are equally common."""

NOISE: Rates = [[0.02, 0.03, 0.04, 0.05]]
SEGMENTS: Rates = [[0.02, 0.05], [0.05, 0.02]]
_NAMES = [f"noise{at}" for at in range(20)]


def regret(rates: Rates, rounds: int, seed: int, contextual: bool = True) -> float:
    """In expected clicks, against the best arm for each visitor."""
    random = np.random.default_rng(seed)
    bandit = Bandit(CLICKS, Contextual(seed) if contextual else Thompson(seed), len(rates[0]))
    trainer, lost = Trainer(bandit) if contextual else None, 0.0
    for segment, luck in zip(
        random.integers(len(rates), size=rounds), random.random(rounds), strict=True
    ):
        context = None
        if trainer:
            context = dict(zip(_NAMES, random.normal(size=20).tolist(), strict=True))
            context["segment"] = f"s{segment}"
        decision = bandit.decide(context=context)
        rate = rates[segment][decision.arms[0]]
        lost += max(rates[segment]) - rate
        if trainer:
            trainer.reward(decision, context, float(luck < rate))
        else:
            bandit.reward(decision, value=float(luck < rate))
    return lost


def _mean(values: list[float]) -> str:
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=100, help="of the first run")
    options = parser.parse_args()
    rounds, seeds = options.rounds, range(options.seed, options.seed + options.runs)
    ours = [regret(NOISE, rounds, seed) for seed in seeds]
    blind = [regret(NOISE, rounds, seed, contextual=False) for seed in seeds]
    ratio = np.mean(ours) / np.mean(blind)
    print(f"Noise: regret {_mean(ours)}, thompson's {_mean(blind)}, ratio {ratio:.2f}", flush=True)
    possible = rounds * (np.max(SEGMENTS, axis=1).mean() - np.mean(SEGMENTS, axis=0).max())
    taken = [100 * (1 - regret(SEGMENTS, rounds, seed) / possible) for seed in seeds]
    print(f"Two segments: {_mean(taken)}% of the possible gain")


if __name__ == "__main__":
    main()
