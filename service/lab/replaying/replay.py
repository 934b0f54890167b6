"""Plays a log against policies, in process or through a server."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from service.lab.errors import BadInput
from service.lab.logs.log import DEFAULT_LAYOUT, Layout
from service.lab.remote import Remote
from service.lab.replaying.server_stage import ServerStage
from service.lab.replaying.world import GivenModel, recorded_arms
from service.lab.simulation.contenders import (
    Entry,
    as_seen,
    check_contenders,
    checked_definition,
    contenders,
)
from service.lab.simulation.engine import compare
from service.lab.simulation.feedback import Feedback
from service.lab.simulation.results import Result
from service.lab.simulation.world import World

_BIASED = (
    "is an export of an adaptive experiment, so this replay is biased: each arm's rows come from "
    "the times when a policy chose it, and can show it better or worse than it is. To learn what "
    "another policy would have earned, use `markov-bandit evaluate` on the export of an experiment "
    'with "propensities": true, or replay a log that records every arm at every step'
)


@dataclass(frozen=True)
class Replay:
    """What `replay` found. Index it by a policy's label for that policy's result.

    `means` are those of `arms` in the log, `uniform` is uniform play on the same runs, and
    `experiments` holds the keys of those that were created on a server and left there.
    `warnings` are about the log.
    """

    arms: list[str]
    means: list[float]
    results: list[Result]
    uniform: Result
    experiments: list[str]
    warnings: list[str] = field(default_factory=list)

    def __getitem__(self, label: str) -> Result:
        return {result.label: result for result in self.results}[label]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def replay(
    log: Path | str,
    policies: Sequence[Entry] | None = None,
    *,
    plays: int = 1,
    rounds: int = 10_000,
    layout: Layout = DEFAULT_LAYOUT,
    model: GivenModel | None = None,
    learn_dynamics: bool = False,
    restless: bool = False,
    half_life: float | None = None,
    runs: int = 1,
    seed: int = 0,
    delay: int = 0,
    jitter: int = 0,
    loss: float = 0.0,
    url: str | None = None,
    key: str | None = None,
    jobs: int | None = None,
    progress: bool = False,
) -> Replay:
    """Plays each arm's rows from a random start, wrapping around. Raises `BadInput`.

    An arm moves on when it is played, or with `restless` in every round. The model is fitted to
    the log unless it is given. With `url`, each run of a served policy is a new experiment on
    that server, which `key` opens; baselines and your own policies still run here.
    """
    feedback = Feedback(delay, jitter, loss)
    read, spec, sources = recorded_arms(Path(log), layout, model)
    if not 1 <= plays <= len(sources):
        raise BadInput(f"plays must be from 1 to the number of arms, {len(sources):,}")
    shared = checked_definition(
        {
            "key": "replay",
            "arms": read.arms,
            "plays": plays,
            "model": spec,
            "goal": "minimize" if layout.minimize else "maximize",
            "description": f"Replay of {read.path.name!r}",
        }
    )
    seen = as_seen(shared.build_model(), learn_dynamics)
    if policies is None:
        policies = "restless" if restless else "round_robin_klucb" if seen.family else "thompson"
    entries = [policies] if isinstance(policies, str) else list(policies)
    entered = contenders(entries, seen, len(sources), half_life)
    check_contenders(entered, shared)
    world = World(sources, plays, rounds, restless, seen.sign)
    (uniform,) = compare(world, contenders(["uniform"], seen, len(sources)), runs, seed, jobs=jobs)
    experiments: list[str] = []
    if url is None:
        results = compare(world, entered, runs, seed, feedback, jobs, progress)
    else:
        with Remote(url, key) as server:
            stage = ServerStage(server, shared, experiments)
            results = compare(world, entered, runs, seed, feedback, 1, progress, stage)
    warnings = read.warnings + [f"{read.path} {_BIASED}"] * read.served
    return Replay(read.arms, world.means(), results, uniform, experiments, warnings)
