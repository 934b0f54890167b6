"""The figures of docs/changing-arms.md, as Markdown tables.

    python benchmarks/changing_arms.py trace | means LOG.csv --plays 2
    python benchmarks/changing_arms.py gains | no-gain | reaction | steady

`trace` and `gains` show what `restless` gains over the best fixed arms, and `no-gain` what it
costs where there is nothing to gain. `reaction` and `steady` do the same for forgetting, and
`means` shows how true the report's means are.
"""

import math
import random
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

import numpy as np
import typer

from markov_bandit import Bandit, Bernoulli, Model, Observation, replay, simulate
from service.core.assessment import ranking
from service.core.policies.base import Chooser
from service.core.policies.restless.policy import Restless
from service.lab.logs.reading import read_log
from service.lab.simulation.contenders import Entry, contenders
from service.lab.simulation.results import Result
from service.lab.simulation.sources import Recording
from service.lab.simulation.world import Episode, World

ROUNDS = 10_000
KEEP = "keep_until_disappointed"
SERVED = ["round_robin_klucb", "klucb", "thompson", "restless"]
LEARNED = {"name": "restless", "learn_dynamics": True}
DEATH = "Leader dies"
CHANGES = {DEATH: (0.0, 0.7), "Other arm rises to .99": (0.9, 0.99)}
COINS = Model(Bernoulli(), (0.0, 1.0))

app = typer.Typer(add_completion=False, help=__doc__)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: object) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def estimate(values: Sequence[float]) -> str:
    return f"{fmean(values):,.0f} ± {stdev(values) / math.sqrt(len(values)):,.0f}"


def gain(result: Result, unit: float = 1.0) -> str:
    return estimate([-regret / unit for regret in result.regrets])


def print_yardsticks(log: Path, plays: int, runs: int) -> float:
    """Prints two gains that no policy is needed for, and returns the range of rewards."""
    read = read_log(log)
    top, unit = read.rewards[-1], read.rewards[-1] - read.rewards[0]
    scaled = [(reward - top) / unit for reward in read.rewards]  # The top reward is now 0.
    arms = [Recording(read.chain(arm), scaled) for arm in range(len(read.arms))]
    world, best = World(arms, plays, ROUNDS), np.argsort([arm.mean for arm in arms])[-plays:]
    ceilings, luckiest = [], []
    for run in range(runs):
        step = Episode(world, 0, run).play
        earned = [sum(step(arm, t)[1] for t in range(1, ROUNDS + 1)) for arm in range(len(arms))]
        fixed = sum(earned[arm] for arm in best)
        ceilings.append(-fixed)
        luckiest.append(sum(sorted(earned)[-plays:]) - fixed)
    print(f"{log.name}: ceiling {estimate(ceilings)}, each run's best arms {estimate(luckiest)}\n")
    return unit


@app.command()
def trace(
    log: Path,
    plays: int = 1,
    runs: int = 20,
    delays: str = "0,1,10,100",
    jobs: int = 1,
    peers: bool = True,
) -> None:
    """Gains on a log in wall-clock time, with rewards scaled to run from 0 to 1."""
    unit = print_yardsticks(log, plays, runs)
    heading("Delay", "`restless`", "Keep rule", "`thompson`", "`restless`, fitted")
    for delay in map(int, delays.split(",")):
        policies: list[Entry] = [LEARNED, KEEP, {"name": "thompson", "learn_dynamics": True}]
        policies += ["restless"] * (delay == 0)
        policies = policies if peers else policies[:1]
        found = replay(log, policies, plays=plays, restless=True, runs=runs, delay=delay, jobs=jobs)
        row(delay, *(gain(result, unit) for result in found.results), *[""] * (4 - len(policies)))


@app.command()
def means(log: Path, plays: int = 1, runs: int = 5) -> None:
    """How far the report's means under `restless` are from each arm's mean over the whole log."""
    read = read_log(log)
    rewards = tuple(np.interp(read.rewards, (read.rewards[0], read.rewards[-1]), (0, 1)).tolist())
    arms = [Recording(read.chain(arm), rewards) for arm in range(len(read.arms))]
    world, errors = World(arms, plays, ROUNDS, restless=True), []
    for run in range(runs):
        policy, episode = Restless(run), Episode(world, 0, run)
        bandit = Bandit(Model(None, rewards), policy, len(arms), plays)
        for round_ in range(1, ROUNDS + 1):
            decision = bandit.decide()
            for arm in decision.arms:
                bandit.reward(decision, arm, state=episode.play(arm, round_)[0])
        for seen, corrected, truth in zip(
            bandit.arms, policy.long_run_means(bandit), arms, strict=True
        ):
            if corrected is not None and seen.usage.plays >= 100:
                errors.append([seen.evidence.lifetime.mean - truth.mean, corrected - truth.mean])
    heading("Of arms with 100 plays", "Mean error", "Mean size of error")
    for name, each in zip(("`mean`", "`adjusted_mean`"), np.transpose(errors), strict=True):
        row(name, f"{each.mean():+.3f}", f"{np.abs(each).mean():.3f}")


def chains(matrices: Iterable[Any], plays: int = 1) -> dict[str, Any]:
    arms = [{"transitions": np.asarray(matrix).tolist()} for matrix in matrices]
    rewards = np.linspace(0, 1, len(arms[0]["transitions"])).tolist()
    states = [{"name": str(index), "reward": reward} for index, reward in enumerate(rewards)]
    return {"model": {"family": "markov", "states": states}, "arms": arms, "plays": plays}


def two_states(mean: float, correlation: float) -> Any:
    return correlation * np.eye(2) + (1 - correlation) * np.array([1 - mean, mean])


@app.command()
def gains(runs: int = 10, jobs: int = 1) -> None:
    """Gains on eight simulated arms with learned dynamics, one play a round."""
    means = np.linspace(0.35, 0.65, 8)
    sticky = chains(two_states(mean, 0.9) for mean in means)
    cycle = 0.85 * np.roll(np.eye(3), 1, axis=1) + 0.05
    cases: dict[str, dict[str, Any]] = {
        "Sticky": sticky,
        "Sticky, half of the rewards lost": sticky | {"loss": 0.5},
        "Sticky, rewards 0 to 10 rounds late": sticky | {"jitter": 10},
        "Mixed stickiness": chains(map(two_states, means, [0.99, 0.9, 0.5, 0] * 2)),
        "Alternating": chains(two_states(mean, -0.7) for mean in np.linspace(0.45, 0.55, 8)),
        "A cycle of three states": chains([cycle] * 8),
    }
    heading("Arms", "`restless`", "Keep rule")
    for name, scenario in cases.items():
        found = simulate(scenario, ["restless", KEEP], restless=True, runs=runs, jobs=jobs)
        row(name, *map(gain, found.results))


@app.command()
def no_gain(runs: int = 20, jobs: int = 1) -> None:
    """Regret by the arms' means, where the last reward says nothing about the next."""
    late = chains((two_states(mean, 0.8) for mean in (0.3, 0.4, 0.5, 0.6, 0.7)), plays=2)
    gaussian = {"family": "gaussian", "sigma": 1}
    cases: dict[str, tuple[Any, dict[str, Any]]] = {
        "`komiyama-1`": ("komiyama-1", {}),
        "`komiyama-2`": ("komiyama-2", {}),
        "`garivier-cappe`": ("garivier-cappe", {}),
        "Gaussian": ({"model": gaussian, "arms": [{"mean": step / 5} for step in range(6)]}, {}),
        "Sticky, 100 rounds late": (late, {"delay": 100, "restless": True}),
    }
    heading("Arms", "`restless`", "`thompson`", "Ratio")
    for name, (scenario, options) in cases.items():
        found = simulate(
            scenario, ["restless", "thompson"], runs=runs, rounds=ROUNDS, jobs=jobs, **options
        )
        best = sum(sorted(found.means)[-found.plays :]) * ROUNDS
        ours, theirs = (best - np.dot(each.plays, found.means) for each in found.results)
        row(name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}")


def play(bandit: Bandit, means: Sequence[float], rng: random.Random) -> None:
    decision = bandit.decide()
    state = int(rng.random() < means[decision.arms[0]])
    seen = Observation(decision.round, decision.play_numbers[0], state, float(state))
    bandit.observe(decision.arms[0], seen)


def half_lives_to_switch(
    policy: Chooser, half_life: int, past: int, change: str, seed: int
) -> float:
    """Until the second arm has most plays in a tenth of a half-life, and if it rose, also leads."""
    bandit, rng = Bandit(COINS, policy, 2, half_life=half_life), random.Random(seed)
    for _ in range(past * half_life):
        play(bandit, (0.9, 0.7), rng)
    tenth, usage = half_life // 10, bandit.arms[1].usage
    for tenths in range(1, 1000):
        before = usage.plays
        for _ in range(tenth):
            play(bandit, CHANGES[change], rng)
        if usage.plays - before > tenth / 2 and (change == DEATH or ranking(bandit)[0] == 1):
            return tenths / 10
    return math.inf


@app.command()
def reaction(runs: int = 5, half_life: int = 500) -> None:
    """The median and the longest reaction, in half-lives, to a change from means of .9 and .7."""
    cases = list(product(CHANGES, (5, 30)))
    heading("Policy", *(f"{change}, after {past}" for change, past in cases))
    for contender in contenders(SERVED, COINS, 2):
        cells = []
        for change, past in cases:
            times = [
                half_lives_to_switch(contender.build(seed), half_life, past, change, seed)
                for seed in range(runs)
            ]
            cells.append(f"{median(times):.1f} ({max(times):.1f})")
        row(f"`{contender.policy}`", *cells)


@app.command()
def steady(runs: int = 5, rounds: int = 20_000, jobs: int = 1) -> None:
    """Regret by half-life on Bernoulli arms with means of .9, .7 and .5 that never change."""
    half_lives = (100, 1_000, 10_000, None)
    scenario = {"model": {"family": "bernoulli"}, "arms": [{"mean": m} for m in (0.9, 0.7, 0.5)]}
    heading("Policy", *(f"{each:,}" if each else "None" for each in half_lives))
    for name in SERVED:
        policies = [{"name": name, "half_life_rounds": each} for each in half_lives]
        found = simulate(scenario, policies, runs=runs, rounds=rounds, jobs=jobs)
        row(f"`{name}`", *(estimate(result.regrets) for result in found.results))


if __name__ == "__main__":
    app()
