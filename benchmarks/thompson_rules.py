"""Takes each rule and tuned constant of `thompson` out in turn, on the worlds that it is meant for.

    python -m benchmarks.thompson_rules [--only PATTERN] [--runs 60] [--seed 0]

A row gives the regret without the rule, over that with it. Both have the same worlds and seeds.
With 60 runs it takes about ten minutes of one core.
"""

import argparse
import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np

from benchmarks.batched import World, regret
from service.core.effects import Priors
from service.core.families.base import Floats
from service.core.families.iid import Bernoulli, Exponential, Poisson
from service.core.model import Model

COINS, AMOUNTS = Model(Bernoulli(), (0.0, 1.0)), Model(None, amounts=True)


def world(kind: str, seed: int) -> World:
    """A random one of that kind. Each arm has its own stream of rewards."""
    random, *streams = np.random.default_rng([seed, 2]).spawn(11)
    arms = int(random.integers(3, 9))
    means = random.uniform(0.5, 1.0, arms)

    def coin(arm: int, rates: Floats) -> Floats:
        return (streams[arm].random(len(rates)) < rates).astype(float)

    def steady(model: Model, rounds: int, unit: float, values: Callable[..., Floats]) -> World:
        return World(model, rounds, lambda round_: unit * means, values)

    if kind in ("rare", "common"):
        return steady(COINS, 5000, 0.1 if kind == "rare" else 0.9, coin)
    if kind == "batches":
        return replace(steady(COINS, 20_000, 0.1, coin), batch=5000, first_batch=10 * arms)
    if kind == "moving":
        levels = random.uniform(0.02, 0.15, 8).repeat(4)
        return World(COINS, 32_000, lambda t: levels[t // 1000] * (1 + means) / 2, coin, 1000)
    if kind == "slots":
        weights = tuple(random.permutation([1.0, 0.4]).tolist())
        return replace(steady(replace(COINS, slots="learn"), 5000, 0.5, coin), slot_weights=weights)
    if kind == "normal":
        sigmas = np.exp(random.uniform(-2.0, 0.5, arms))
        return steady(Model(None), 3000, 1.0, lambda a, m: streams[a].normal(m, sigmas[a], len(m)))
    if kind == "times":
        return steady(
            Model(Exponential()), 3000, 1.0, lambda a, m: streams[a].exponential(m, len(m))
        )
    if kind == "bursts":
        return steady(
            Model(Poisson()),
            3000,
            5.0,
            lambda a, m: 1.0 * streams[a].poisson(streams[a].gamma(0.5, 2 * m)),
        )
    if kind in ("shops", "lotteries"):
        sizes = random.uniform(20, 60, arms)
        jackpots = random.choice([1.0, 0.03], arms) if kind == "lotteries" else np.ones(arms)
        sigma, rate = (1.2, 2.0) if kind == "shops" else (0.3, 10.0)

        def orders(arm: int, expected: Floats) -> Floats:
            count, jackpot = len(expected), jackpots[arm]
            luck = 0.3 + 0.7 * coin(arm, np.full(count, jackpot)) / jackpot
            shape = streams[arm].lognormal(-sigma * sigma / 2, sigma, count)
            return np.asarray(coin(arm, expected / sizes[arm]) * sizes[arm] * luck * shape)

        return steady(AMOUNTS, 20_000, rate, orders)
    speeds = np.exp(random.uniform(-4.5, 0.0, arms))
    states = [1.0 * (random.random() < 0.7 * mean) for mean in means]

    def chain(arm: int, rates: Floats) -> Floats:
        """At its own speed, an arm draws its state afresh."""
        renewed = np.flatnonzero(streams[arm].random(len(rates)) < speeds[arm])
        drawn = np.concatenate([[states[arm]], coin(arm, rates[renewed])])
        states[arm] = drawn[-1]
        return np.asarray(drawn[np.searchsorted(renewed, np.arange(len(rates)), side="right")])

    return steady(Model(None, (0.0, 1.0)), 30_000, 0.7, chain)


def _unchanged(bounds: object, means: Floats, observations: Floats, *rest: object) -> object:
    return means, observations


_OWN = "policies.thompson."
RULES: dict[str, tuple[str, object, str]] = {
    "Narrow high draws": (_OWN + "posterior._UPWARD_SCALE", 1.0, "rare common"),
    "Narrow low draws": (_OWN + "posterior._DOWNWARD_SCALE", 0.8, "rare common"),
    "Full draws in the tail": (_OWN + "posterior._TAIL", math.inf, "rare common"),
    "Prior at the common mean": (_OWN + "posterior._PRIOR_AT_COMMON_MEAN", 0.0, "rare common"),
    "Prior at the middle": (_OWN + "posterior._PRIOR_AT_MIDDLE", 0.0, "rare common"),
    "Pending plays": (_OWN + "posterior.allow_for_pending", _unchanged, "batches"),
    "Part of the streaks' variance": (_OWN + "adjustment._CAUTION", 1.0, "sticky"),
    "A bounded say in the common pace": ("effects._MOST_SAY", 1e9, "sticky"),
    "Periods": (_OWN + "adjustment._PRIORS", Priors(base_rate_chance=0, spread=3), "moving"),
    "Periods only if they differ": (
        _OWN + "adjustment._PRIORS",
        Priors(base_rate_chance=1, spread=3),
        "rare batches",
    ),
    "The base rate of late": ("effects._RECENT_SHARE", 1.0, "moving"),
    "Spread from other arms": (_OWN + "adjustment._PRIORS", Priors(spread=0.01), "normal bursts"),
    "Spread from being behind": (_OWN + "adjustment._PRIOR_BEHIND", 0.0, "normal"),
    "A made-up first value": (_OWN + "adjustment._PRIOR_AT_COMMON_MEAN", 0.0, "times bursts"),
    "Sizes' spread from other arms": (_OWN + "amounts._PRIOR_SIZE_SPREAD", 1.0, "shops lotteries"),
    "Sizes' shape from other arms": (_OWN + "amounts._PRIOR_SHAPE", 1e-9, "shops lotteries"),
    "Distrust of that shape": (_OWN + "amounts._SHAPE_TOLERANCE", math.inf, "shops lotteries"),
    "Sizes' first spread": (_OWN + "amounts._FIRST_SIZES", 0.01, "shops lotteries"),
    "Unseen orders": (_OWN + "amounts._UNSEEN_ORDER_PLAYS", 0.0, "shops lotteries"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the rules' names")
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.runs)

    def regrets(kind: str) -> Floats:
        return np.array([regret(world(kind, seed), seed) for seed in seeds])

    with_all = cache(regrets)
    print("| Rule | Worlds | Regret with it | Ratio without it |\n|---|---|--:|--:|")
    for name, (target, value, kinds) in RULES.items():
        for kind in kinds.split() if re.search(options.only, name) else ():
            usual = with_all(kind)
            with patch(f"service.core.{target}", value):
                without = regrets(kind)
            ratio = without.mean() / usual.mean()
            error = (without - ratio * usual).std() / usual.mean() / len(usual) ** 0.5
            print(
                f"| {name} | {kind} | {usual.mean():,.1f} | {ratio:.2f} ± {error:.2f} |", flush=True
            )


if __name__ == "__main__":
    main()
