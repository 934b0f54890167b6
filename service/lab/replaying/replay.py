"""Plays a log against policies, in process or through a server."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from markov_bandit_client import Client
from pydantic import TypeAdapter, ValidationError

from service.core.errors import InvalidModel
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.models import ModelSpec
from service.lab.connection import connect
from service.lab.errors import BadInput
from service.lab.explain import explain
from service.lab.fitting.fit import fit
from service.lab.logs.log import Log
from service.lab.logs.modelled_log import read_modelled_log
from service.lab.logs.plays import DEFAULT_LAYOUT, Layout
from service.lab.logs.reading import read_log
from service.lab.replaying.players import create_experiment
from service.lab.simulation.contenders import (
    Entry,
    as_seen,
    check_contenders,
    checked_definition,
    contenders,
    definition_for,
)
from service.lab.simulation.engine import compare
from service.lab.simulation.feedback import Feedback
from service.lab.simulation.players import BanditPlayer, ExperimentPlayer, Player, Run
from service.lab.simulation.results import Result
from service.lab.simulation.sources import Recording, Source
from service.lab.simulation.world import World

GivenModel = Path | str | Mapping[str, Any]
"""A `model` object, or a JSON file that holds one."""

_MODEL: TypeAdapter[ModelSpec] = TypeAdapter(ModelSpec)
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
    entered = contenders(entries, seen, read.arms, half_life)
    check_contenders(entered, shared)
    world = World(sources, plays, rounds, restless, seen.sign)
    (uniform,) = compare(world, contenders(["uniform"], seen, len(sources)), runs, seed, jobs=jobs)
    experiments: list[str] = []
    if url is None:
        results = compare(world, entered, runs, seed, feedback, jobs, progress)
    else:
        with connect(url, key) as client:
            stage = partial(_served_player, client, shared, experiments)
            results = compare(world, entered, runs, seed, feedback, 1, progress, stage)
    warnings = read.warnings + [f"{read.path} {_BIASED}"] * read.served
    return Replay(read.arms, world.means(), results, uniform, experiments, warnings)


def _served_player(client: Client, shared: Definition, keys: list[str], run: Run) -> Player:
    """Creates an experiment for the run, and adds its key to `keys`."""
    if run.contender.spec is None:  # A server offers no baseline, and no policy of the user's.
        return BanditPlayer(run)
    definition = definition_for(run.contender, shared, run.episode.policy_seed())
    keys.append(key := create_experiment(client, definition))

    def call(route: str, body: Any) -> Any:
        method = "GET" if body is None else "POST"
        return client.request(method, f"/v1/experiments/{key}/{route}", body)

    return ExperimentPlayer(call, definition)


def recorded_arms(
    path: Path, layout: Layout, given: GivenModel | None
) -> tuple[Log, ModelSpec, list[Source]]:
    """The log, the given or else the fitted model, and a source for each arm.

    Where values are grouped into levels, a source shows the level and earns the value itself.
    """
    if given is None:
        log = read_log(path, layout)
        spec = _MODEL.validate_python(fit(log).model)
        states = np.searchsorted(log.up_to, log.measured.rewards).tolist() if log.measured else None
        log = replace(log.measured, warnings=log.warnings) if log.measured else log
        values = log.rewards
    else:
        spec = _checked_model(given)
        log, steps = read_modelled_log(path, layout, spec)
        states, values = [state for state, _ in steps], [value for _, value in steps]
    if len(log.arms) < 2:
        raise BadInput(f"{path}: there is only one arm, so there is nothing to choose")
    return log, spec, [Recording(log.chain(arm), values, states) for arm in range(len(log.arms))]


def _checked_model(given: GivenModel) -> ModelSpec:
    place = "model" if isinstance(given, Mapping) else given
    try:
        document = (
            dict(given) if isinstance(given, Mapping) else json.loads(Path(given).read_bytes())
        )
    except OSError as error:
        raise BadInput(f"{place}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{place}: not valid JSON: {error}") from None
    try:
        spec = _MODEL.validate_python(document)
        spec.build()
    except ValidationError as error:
        raise BadInput(f"{place}: {explain(error, document)}") from None
    except InvalidModel as error:
        raise BadInput(f"{place}: {error}") from None
    return spec
