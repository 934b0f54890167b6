"""Runs policies against a world, through the same `Bandit` that serves."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from joblib import Parallel, cpu_count, delayed
from rich.console import Console
from rich.progress import Progress

from service.core.bandit import Bandit, Policy
from service.core.model import Model
from service.core.observation import Observation
from service.lab.errors import BadInput
from service.lab.simulation.feedback import IMMEDIATE, DelayedRewards, Feedback
from service.lab.simulation.results import Outcome, Result, summarise
from service.lab.simulation.world import Episode, World

# Fewer rounds than this are over before worker processes would have started.
_ROUNDS_WORTH_WORKERS = 200_000

Advance = Callable[[int], None]


@dataclass(frozen=True)
class Contender:
    """A policy as entered in a comparison. `build` makes a new one from each run's seed."""

    policy: str
    label: str
    model: Model
    build: Callable[[int], Policy]
    half_life: float | None = None


def run_once(
    world: World,
    contender: Contender,
    seed: int = 0,
    run: int = 0,
    feedback: Feedback = IMMEDIATE,
    advance: Advance | None = None,
) -> Outcome:
    episode = Episode(world, seed, run)
    policy = contender.build(episode.policy_seed())
    bandit = Bandit(contender.model, policy, len(world.arms), world.plays, contender.half_life)
    delayed = (
        None if feedback == IMMEDIATE else DelayedRewards(bandit, feedback, episode.generator(2))
    )
    report = delayed.send if delayed else bandit.observe
    decide, play, plays = bandit.decide, episode.play, episode.plays
    for checkpoint in world.checkpoints():
        rounds = range(bandit.round + 1, checkpoint + 1)
        for round_ in rounds:
            for arm in decide().arms:
                state, value = play(arm, round_)
                report(arm, Observation(round_, plays[arm], state, value))
            if delayed:
                delayed.deliver(round_)
        episode.mark()
        if advance:
            advance(len(rounds))
    return Outcome(episode.regret(), plays)


def compare(
    world: World,
    contenders: Sequence[Contender],
    runs: int,
    seed: int = 0,
    feedback: Feedback = IMMEDIATE,
    jobs: int | None = None,
    progress: bool = False,
) -> list[Result]:
    """Runs every contender `runs` times on `jobs` processes, by default one for each core.

    A run follows from `seed` and its own number, whatever else runs and on however many cores.
    """
    _check(world, runs, seed, jobs)
    total = len(contenders) * runs * world.rounds
    if jobs is None:
        jobs = min(cpu_count(), len(contenders) * runs) if total > _ROUNDS_WORTH_WORKERS else 1
    outcomes: list[Outcome] = []
    with progress_bar(total, progress) as advance:
        tasks = (
            delayed(run_once)(world, contender, seed, run, feedback, advance if jobs == 1 else None)
            for run in range(runs)
            for contender in contenders
        )
        for outcome in Parallel(jobs, return_as="generator")(tasks):
            outcomes.append(outcome)
            if jobs > 1:
                advance(world.rounds)
    return [
        summarise(each.policy, each.label, world.checkpoints(), outcomes[index :: len(contenders)])
        for index, each in enumerate(contenders)
    ]


@contextmanager
def progress_bar(rounds: int, shown: bool = True) -> Iterator[Advance]:
    """A bar on stderr. Call what it yields with the number of rounds just played."""
    with Progress(console=Console(stderr=True), disable=not shown, redirect_stdout=False) as bar:
        task = bar.add_task("Playing", total=rounds)
        yield lambda played: bar.advance(task, played)


def _check(world: World, runs: int, seed: int, jobs: int | None) -> None:
    for name, number in (("rounds", world.rounds), ("runs", runs), ("jobs", jobs)):
        if number is not None and number < 1:
            raise BadInput(f"{name} must be at least 1")
    if seed < 0:
        raise BadInput("the seed must be at least 0")
    if not 1 <= world.plays <= len(world.arms):
        raise BadInput(f"plays must be from 1 to the number of arms, {len(world.arms)}")
