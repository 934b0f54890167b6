"""Plays a log against policies, in process or through a server."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from service.core.model import Model
from service.experiments.schemas.models import ModelSpec
from service.lab.errors import BadInput
from service.lab.logs.log import DEFAULT_LAYOUT, Layout, Log
from service.lab.remote import Remote
from service.lab.replaying.served_run import ServedBandit, definition_of, run_served
from service.lab.replaying.world import GivenModel, recorded_arms
from service.lab.simulation.contenders import BASELINES, Entry, contenders
from service.lab.simulation.engine import Contender, compare, progress_bar
from service.lab.simulation.feedback import Feedback
from service.lab.simulation.results import Result, summarise
from service.lab.simulation.world import Episode, World


@dataclass(frozen=True)
class Replay:
    """What `replay` found. Index it by a policy's label for that policy's result.

    `means` are those of `arms` in the log, `uniform` is uniform play on the same runs, and
    `experiments` holds the keys of those that were created on a server and left there.
    """

    arms: list[str]
    means: list[float]
    results: list[Result]
    uniform: Result
    experiments: list[str]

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
    seen = spec.build()
    if learn_dynamics:
        if not seen.rewards:
            raise BadInput("only markov and bernoulli arms have dynamics to learn")
        seen = Model(None, seen.rewards)
    if policies is None:
        policies = "restless" if restless else "round_robin_klucb" if seen.family else "thompson"
    entries = [policies] if isinstance(policies, str) else list(policies)
    field = contenders(entries, seen, len(sources), half_life)
    world = World(sources, plays, rounds, restless)
    (uniform,) = compare(world, contenders(["uniform"], seen, len(sources)), runs, seed, jobs=jobs)
    experiments: list[str] = []
    if url is None:
        results = compare(world, field, runs, seed, feedback, jobs, progress)
    else:
        with Remote(url, key) as server:
            stage = _Stage(server, read, spec, world, runs, seed, feedback, progress, experiments)
            results = list(map(stage.run, entries, field))
    return Replay(read.arms, [source.mean for source in sources], results, uniform, experiments)


@dataclass(frozen=True)
class _Stage:
    """All that the runs on one server share."""

    server: Remote
    log: Log
    model: ModelSpec
    world: World
    runs: int
    seed: int
    feedback: Feedback
    progress: bool
    experiments: list[str]

    def run(self, entry: Entry, contender: Contender) -> Result:
        world, runs, seed, feedback = self.world, self.runs, self.seed, self.feedback
        if not isinstance(entry, str | Mapping) or contender.policy in BASELINES:
            return compare(world, [contender], runs, seed, feedback, progress=self.progress)[0]
        outcomes = []
        with progress_bar(runs * world.rounds, self.progress) as advance:
            for run in range(runs):
                episode = Episode(world, seed, run)
                self.experiments.append(f"replay-{uuid4().hex[:8]}")
                definition = definition_of(
                    entry, contender, self.model, self.log.arms, episode.policy_seed()
                ) | {
                    "key": self.experiments[-1],
                    "plays": world.plays,
                    "description": f"Replay of {self.log.path.name!r}, run {run + 1} of {runs}",
                }
                bandit = ServedBandit(self.server, definition, contender.model)
                outcomes.append(run_served(bandit, world, episode, feedback, advance))
        return summarise(contender.policy, contender.label, world.checkpoints(), outcomes)
