"""Compares policies on simulated arms."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Group, RenderableType
from rich.text import Text

from service.core.allocation import Shares
from service.core.analysis.sums import Setting
from service.core.families.base import lower_bound_constant
from service.core.model import Model
from service.experiments.schemas.metrics import priced_metric
from service.lab.errors import BadInput, blaming
from service.lab.simulation.contenders import Entry, as_seen, check_contenders, contenders
from service.lab.simulation.engine import StopAt, compare
from service.lab.simulation.feedback import Feedback
from service.lab.simulation.players import BanditPlayer, MemoryStage, Stage
from service.lab.simulation.results import (
    Result,
    figure,
    metrics_table,
    results_json,
    results_table,
    verdicts_table,
)
from service.lab.simulation.scenario import GivenScenario, Scenario, load_scenario, name_of
from service.lab.simulation.world import World

_T = TypeVar("_T")


@dataclass(frozen=True)
class Simulation:
    """What `simulate` found. Index it by a policy's label for that policy's result.

    `lower_bound_constant` is the C of C·ln t. It is None unless the arms are rested members of
    the model's family, with means that stay the same.
    """

    scenario: str
    plays: int
    rounds: int
    runs: int
    seed: int
    means: list[float]
    results: list[Result]
    lower_bound_constant: float | None

    def __getitem__(self, label: str) -> Result:
        return {result.label: result for result in self.results}[label]

    def to_json(self) -> dict[str, Any]:
        known = {key: value for key, value in vars(self).items() if value is not None}
        return known | results_json(self.results)

    def view(self) -> RenderableType:
        """What the command prints."""
        heading = (
            f"Playing {self.plays} of {len(self.means):,} arms; "
            f"rounds: {self.rounds:,}, runs: {self.runs:,}, seed: {self.seed}\n"
        )
        parts: list[RenderableType] = [heading, results_table(self.results)]
        if verdicts := self.results[0].verdicts:
            looks = f"\nRuns in which the verdict was so at any of {len(verdicts.curve):,} looks:\n"
            parts += [looks, verdicts_table(self.results)]
        if any(result.metrics or result.retired for result in self.results):
            parts += ["\nMeans for a round:\n", metrics_table(self.results, self.rounds)]
        for result in self.results:
            if (share := result.segments_differ) is not None:
                parts.append(
                    Text(f"Under {result.label}, a segment differed in {share:.0%} of runs.")
                )
        if (constant := self.lower_bound_constant) is not None:
            bound = figure(constant * math.log(self.rounds))
            parts.append(f"\nAsymptotic lower bound: C·ln T = {bound}, with C = {constant:.8g}")
        return Group(*parts)

    def plot(self, path: str | Path) -> None:
        """Draws regret against C·ln t, in the format of the file's ending."""
        from service.lab.simulation.charts import plot_regret  # Matplotlib is slow to import.

        # Verdicts are read at even intervals, so the two charts then share a linear axis.
        log_x = not any(result.verdicts for result in self.results)
        plot_regret(self.results, self.lower_bound_constant, self.scenario, Path(path), log_x)


def simulate(
    scenario: GivenScenario,
    policies: Sequence[Entry] | None = None,
    *,
    runs: int | None = None,
    rounds: int | None = None,
    seed: int = 0,
    learn_dynamics: bool = False,
    baselines: bool = False,
    restless: bool | None = None,
    half_life: float | None = None,
    delay: int | None = None,
    jitter: int | None = None,
    loss: float | None = None,
    jobs: int | None = None,
    progress: bool = False,
    batch: int | None = None,
    looks: int | None = None,
    stop_at: StopAt | None = None,
    tolerance: float | None = None,
) -> Simulation:
    """Runs policies on a built-in scenario, a JSON file, or a mapping with such a file's fields.

    An argument left as None keeps the scenario's value. `learn_dynamics` hides the family from
    every policy, and `baselines` adds those that suit the model. `looks` is how often in a run
    the verdict is read, and `stop_at` the verdict after which the leaders are played.
    Raises `BadInput`.
    """
    name = name_of(scenario)
    if rounds is not None and rounds < 1:
        raise BadInput("rounds must be at least 1")
    with blaming(name):
        given = load_scenario(scenario)
        given.rounds = _either(rounds, given.rounds)
        given.restless = _either(restless, given.restless)
        given.tolerance = _either(tolerance, given.tolerance)
        model, sources = given.build()
        world, seen = given.world(sources), as_seen(model, learn_dynamics)
    feedback = Feedback(
        _either(delay, given.delay),
        _either(jitter, given.jitter),
        _either(loss, given.loss),
        _either(batch, given.batch),
    )
    if policies is None:
        entries = _own_entries(given, seen, world.restless)
    else:
        entries = [policies] if isinstance(policies, str) else list(policies)
    if baselines:
        entries += [each for each in _baselines(seen) if each not in map(_policy_name, entries)]
    shared = given.definition()
    with blaming(name if policies is None else None):
        field = contenders(entries, seen, len(sources), _either(half_life, shared.half_life_rounds))
        check_contenders(field, shared)
    stage: Stage = MemoryStage(shared, given.seconds_per_round)
    if not given.is_whole_experiment:
        stage = partial(BanditPlayer, setting=Setting(tolerance=shared.tolerance))
        shares = Shares.given(given.min_share, given.max_share)
        field = [replace(each, shares=shares) for each in field]
    runs, looks = _either(runs, given.runs), _either(looks, given.looks)
    stop_at = _either(stop_at, given.stop_at)
    if given.segments and not looks:
        raise BadInput("segments are read with the verdict; say how often with --looks")
    results = compare(world, field, runs, seed, feedback, jobs, progress, stage, looks, stop_at)
    constant = _constant(given, model, world)
    return Simulation(name, world.plays, world.rounds, runs, seed, world.means(), results, constant)


def _own_entries(given: Scenario, model: Model, restless: bool) -> list[Entry]:
    """The scenario's policies, or without any, all that can run."""
    if given.policies is not None:
        return list(given.policies)
    entries: list[Entry] = ["thompson"]
    if priced_metric(given.definition().metrics):
        return [*entries, *_baselines(model)]
    if model.family is not None and model.slots is None:
        entries[:0] = ["round_robin_klucb", "klucb"]
        if model.rewards:
            entries.append({"name": "thompson", "learn_dynamics": True})
    if restless and model.slots is None:
        entries.append("restless")
    return [*entries, *_baselines(model)]


def _baselines(model: Model) -> list[str]:
    return ["beta_thompson", "ucb1", "uniform"] if model.rewards else ["uniform"]


def _policy_name(entry: Entry) -> object:
    return entry.get("name") if isinstance(entry, Mapping) else entry


def _constant(given: Scenario, model: Model, world: World) -> float | None:
    are_members = all(arm.transitions is None and arm.size is None for arm in given.arms)
    is_plain = not (world.restless or world.is_scaled or world.metrics)
    if model.family is None or not are_members or not is_plain:
        return None
    scores = [model.sign * mean for mean in world.means()]
    constant = lower_bound_constant(model.family, scores, given.plays)
    return constant if math.isfinite(constant) else None


def _either(chosen: _T | None, otherwise: _T) -> _T:
    return otherwise if chosen is None else chosen
