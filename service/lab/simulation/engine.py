"""Runs policies against a world, through the same code that serves."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, get_args

from joblib import Parallel, cpu_count, delayed
from rich.console import Console
from rich.progress import Progress

from service.core.errors import InvalidModel
from service.core.observation import Observation
from service.lab.errors import BadInput
from service.lab.simulation.contenders import Contender
from service.lab.simulation.feedback import IMMEDIATE, DelayedRewards, Feedback
from service.lab.simulation.players import BanditPlayer, Run, Shipped, Stage
from service.lab.simulation.results import Outcome, Result, Seen, look_rounds, summarise
from service.lab.simulation.world import FEEDBACK, World

# Fewer rounds than this are over before worker processes would have started.
_ROUNDS_WORTH_WORKERS = 200_000
_MOST_LOOKS = 10_000

Advance = Callable[[int], None]
StopAt = Literal["clear", "close"]
"""The verdict at which a run stops learning, and plays the leaders. `clear` ends either."""


def run_once(
    world: World,
    contender: Contender,
    seed: int = 0,
    run: int = 0,
    feedback: Feedback = IMMEDIATE,
    advance: Advance | None = None,
    stage: Stage = BanditPlayer,
    looks: int = 0,
    stop_at: StopAt | None = None,
) -> Outcome:
    """One run, in which the verdict is read `looks` times at even intervals."""
    episode = world.episode(seed, run)
    player = started = stage(Run(world, contender, episode, feedback, looks))
    held = None if feedback == IMMEDIATE else DelayedRewards(feedback, episode.generator(FEEDBACK))
    checkpoints, looked_at = set(world.checkpoints()), set(look_rounds(world.rounds, looks))
    plays, seen, done = episode.plays, [], 0
    for stop in sorted(checkpoints | looked_at):
        for round_ in range(done + 1, stop + 1):
            rewards = []
            try:
                arms = player.decide(round_, episode.visit(round_))
            except InvalidModel as error:
                raise BadInput(f"policy {contender.label}: {error}") from None
            for slot, arm in enumerate(arms):
                state, value = episode.play(arm, round_, slot)
                rewards.append((arm, Observation(round_, plays[arm], state, value, slot)))
                if world.metrics:
                    player.measure(round_, arm, episode.measure(arm))
            if due := held.exchange(round_, rewards) if held else rewards:
                player.report(due)
        if stop in checkpoints:
            episode.mark()
        if stop in looked_at:
            verdict, leaders = player.look()
            wrong = verdict == "clear" and not world.are_best(leaders, stop)
            loss = 0.0 if verdict == "open" else world.loss(leaders, stop)
            seen.append(Seen(stop, verdict, wrong, loss))
            if stop_at and verdict in (stop_at, "clear"):
                player = Shipped(world, (verdict, leaders))
        if advance:
            advance(stop - done)
        done = stop
    metrics = {name: total / world.rounds for name, total in episode.measured.items()}
    found = dict(started.retired), started.segments_differ
    return Outcome(episode.regret(), plays, episode.earned, seen, metrics, *found)


def compare(
    world: World,
    contenders: Sequence[Contender],
    runs: int,
    seed: int = 0,
    feedback: Feedback = IMMEDIATE,
    jobs: int | None = None,
    progress: bool = False,
    stage: Stage = BanditPlayer,
    looks: int = 0,
    stop_at: StopAt | None = None,
) -> list[Result]:
    """Runs every contender `runs` times on `jobs` processes, by default one for each core.

    A run follows from `seed` and its own number, whatever else runs and on however many cores.
    """
    _check(world, runs, seed, jobs, looks, stop_at)
    total = len(contenders) * runs * world.rounds
    if jobs is None:
        jobs = min(cpu_count(), len(contenders) * runs) if total > _ROUNDS_WORTH_WORKERS else 1
    outcomes: list[Outcome] = []
    with progress_bar(total, progress) as advance:
        within_run = advance if jobs == 1 else None
        tasks = (
            delayed(run_once)(
                world, contender, seed, run, feedback, within_run, stage, looks, stop_at
            )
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


def _check(
    world: World, runs: int, seed: int, jobs: int | None, looks: int, stop_at: str | None
) -> None:
    for name, number in (("rounds", world.rounds), ("runs", runs), ("jobs", jobs)):
        if number is not None and number < 1:
            raise BadInput(f"{name} must be at least 1")
    if seed < 0:
        raise BadInput("the seed must be at least 0")
    if not 0 <= looks <= _MOST_LOOKS:
        raise BadInput(f"looks must be from 0 to {_MOST_LOOKS:,}")
    if stop_at not in (None, *get_args(StopAt)):
        raise BadInput(f"a run can stop at clear or at close, and not at {stop_at!r}")
    if stop_at and not looks:
        raise BadInput("to stop at a verdict a run must read it; say how often with --looks")
