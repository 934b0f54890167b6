"""The cost of one round of choosing and learning, in process, beside the peers.

    python -m benchmarks.in_process [--seconds 0.03] [--repeats 9]

It needs the packages of peers.txt; `make bench` installs them. Arms have means from 0.1 to 0.9 of
the reward range, and their rewards are drawn beforehand. Everyone first plays 20 rounds an arm,
which passes any warm-up. They are then timed in turn, over and over, so that a slow spell of the
machine falls on all alike, and the median counts.
"""

import argparse
import platform
import statistics
import time
from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np

from benchmarks.in_process_peers import PEERS, Round
from service.core.bandit import Bandit, Policy
from service.core.families.iid import Bernoulli
from service.core.families.markov import MarkovFamily
from service.core.model import Model
from service.core.observation import Observation
from service.core.policies.klucb import KLUCB
from service.core.policies.restless.policy import Restless
from service.core.policies.round_robin import RoundRobinKLUCB
from service.core.policies.thompson.policy import Thompson
from service.lab.simulation.scenario import load_scenario
from service.lab.simulation.sources import Chain, Step

SETTLING_ROUNDS_PER_ARM = 20
SIZES = (10, 100)
Case = tuple[str, int]
"""A contestant and its number of arms."""


def spread(arms: int) -> list[float]:
    means: list[float] = np.random.default_rng(0).permutation(np.linspace(0.1, 0.9, arms)).tolist()
    return means


def coin_tosses(arms: int) -> list[Iterator[int]]:
    generator = np.random.default_rng(1)
    return [cycle(generator.binomial(1, mean, 20_000).tolist()) for mean in spread(arms)]


def coin_steps(arms: int) -> list[Iterator[Step]]:
    return [
        cycle([(toss, float(toss)) for toss in islice(each, 20_000)]) for each in coin_tosses(arms)
    ]


def chain_steps(model: Model, arms: int) -> list[Iterator[Step]]:
    family, generator = model.family, np.random.default_rng(1)
    assert isinstance(family, MarkovFamily)
    means = family.lowest + (family.highest - family.lowest) * np.array(spread(arms))
    length = max(500, 200_000 // arms)
    return [
        cycle(list(islice(Chain(member, model.rewards).steps(generator), length)))
        for member in family.nearest_members(means)
    ]


def ours(policy: Policy, model: Model, arms: int, plays: int = 1, learned: bool = False) -> Round:
    steps = chain_steps(model, arms) if model.is_markov else coin_steps(arms)
    bandit = Bandit(Model(None, model.rewards) if learned else model, policy, arms, plays)

    def play() -> None:
        decision = bandit.decide()
        for slot, arm in enumerate(decision.arms):
            state, value = next(steps[arm])
            observation = Observation(decision.round, decision.play_numbers[slot], state, value)
            bandit.observe(arm, observation)

    return play


def contestants() -> dict[Case, Round]:
    two, four = (load_scenario(name).model.build() for name in ("sticky-0.05", "four-states"))
    rounds: dict[Case, Round] = {}
    for arms in SIZES:
        for states, model in (("2 states", two), ("4 states", four)):
            rounds[f"Algorithm 1, {states}", arms] = ours(RoundRobinKLUCB(), model, arms)
        rounds["thompson, Bernoulli", arms] = ours(Thompson(0), Model(Bernoulli(), (0, 1)), arms)
        rounds["klucb, 2 states", arms] = ours(KLUCB(), two, arms)
        for name, policy in (("thompson", Thompson), ("restless", Restless)):
            rounds[f"{name}, 2 states", arms] = ours(policy(0), two, arms)
            rounds[f"{name}, 2 states, learned", arms] = ours(policy(0), two, arms, learned=True)
        rounds["thompson, 4 states, learned", arms] = ours(Thompson(0), four, arms, learned=True)
        rounds |= {(name, arms): peer(coin_tosses(arms)) for name, peer in PEERS.items()}
    for arms in (100, 10_000):
        for states, model in (("2 states", two), ("4 states", four)):
            rounds[f"Algorithm 1, {states}, M = 3", arms] = ours(RoundRobinKLUCB(), model, arms, 3)
    return rounds


def cost(play: Round, rounds: int) -> float:
    """Seconds a round."""
    start = time.perf_counter()
    for _ in range(rounds):
        play()
    return (time.perf_counter() - start) / rounds


def measure(rounds: dict[Case, Round], seconds: float, repeats: int) -> dict[Case, float]:
    """Microseconds a round."""
    lengths = {}
    for (name, arms), play in rounds.items():
        cost(play, SETTLING_ROUNDS_PER_ARM * arms)
        # Long enough for every arm's turn as challenger.
        lengths[name, arms] = max(arms, round(seconds / cost(play, 20)))
    passes = [
        {case: cost(play, lengths[case]) for case, play in rounds.items()} for _ in range(repeats)
    ]
    return {case: 1e6 * statistics.median(each[case] for each in passes) for case in rounds}


def ratios(costs: dict[Case, float]) -> Iterator[tuple[str, float, float]]:
    """What is compared, our cost as a multiple of the other, and the most that we aim for."""
    for states in ("2 states", "4 states"):
        name = f"Algorithm 1, {states}"
        for arms, aim in zip(SIZES, (1, 1 / 5), strict=True):
            fastest = min(costs[peer, arms] for peer in PEERS)
            yield f"{name}, K = {arms}, to the fastest peer", costs[name, arms] / fastest, aim
        klucb = costs["SMPyBandits klUCB", 100]
        yield f"{name}, K = 100, to klUCB", costs[name, 100] / klucb, 1 / 50
        many, few = (costs[f"{name}, M = 3", arms] for arms in (10_000, 100))
        yield f"{name}, M = 3, K = 10,000 to K = 100", many / few, 3
    to_river = costs["thompson, Bernoulli", 10] / costs["river Thompson", 10]
    yield "thompson, Bernoulli, K = 10, to river's Thompson", to_river, 0.9
    fastest = min(costs[peer, 100] for peer in PEERS if "Thompson" in peer)
    for policy in ("thompson", "restless"):
        for name in (f"{policy}, 2 states", f"{policy}, 2 states, learned"):
            yield f"{name}, K = 100, to the fastest Thompson", costs[name, 100] / fastest, 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.03, help="the length of one timing")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    costs = measure(contestants(), options.seconds, options.repeats)
    print(f"Python {platform.python_version()}, numpy {np.__version__}, {platform.machine()}\n")
    print("| µs a round | K = 10 | K = 100 | K = 10,000 |\n|---|--:|--:|--:|")
    for name in dict.fromkeys(name for name, _ in costs):
        cells = (f"{costs[name, k]:,.1f}" if (name, k) in costs else "" for k in (*SIZES, 10_000))
        print(f"| {name} | {' | '.join(cells)} |")
    print("\n| Cost | Ratio | Aim | Met |\n|---|--:|--:|---|")
    for what, ratio, aim in ratios(costs):
        print(f"| {what} | {ratio:.3f} | {aim:g} | {'yes' if ratio <= aim else 'no'} |")


if __name__ == "__main__":
    main()
