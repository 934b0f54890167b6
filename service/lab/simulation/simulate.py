"""Compares policies on simulated arms."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from service.core.families.lower_bound import lower_bound_constant
from service.core.model import Model
from service.lab.errors import BadInput
from service.lab.simulation.contenders import Entry, contenders
from service.lab.simulation.engine import compare
from service.lab.simulation.feedback import Feedback
from service.lab.simulation.results import Result, results_json
from service.lab.simulation.scenario import Scenario, load_scenario
from service.lab.simulation.world import World

_T = TypeVar("_T")


@dataclass(frozen=True)
class Simulation:
    """What `simulate` found. Index it by a policy's label for that policy's result.

    `lower_bound_constant` is the C of C·ln t. It is None unless the arms are rested members of
    the model's family.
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

    def plot(self, path: str | Path) -> None:
        """Draws regret against C·ln t, in the format of the file's ending."""
        from service.lab.simulation.plot import plot_regret  # Matplotlib is slow to import.

        plot_regret(self.results, self.lower_bound_constant, self.scenario, Path(path))


def simulate(
    scenario: str | Path | Mapping[str, Any],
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
) -> Simulation:
    """Runs policies on a built-in scenario, a JSON file, or a mapping with such a file's fields.

    An argument left as None keeps the scenario's value. `learn_dynamics` hides the family from
    every policy, and `baselines` adds those that suit the model. Raises `BadInput`.
    """
    name = "scenario" if isinstance(scenario, Mapping) else str(scenario)
    with _blaming(name):
        given = load_scenario(scenario)
        model, sources = given.build()
        if learn_dynamics and not model.rewards:
            raise BadInput("only markov and bernoulli arms have dynamics to learn")
    world = World(
        sources, given.plays, _either(rounds, given.rounds), _either(restless, given.restless)
    )
    feedback = Feedback(
        _either(delay, given.delay), _either(jitter, given.jitter), _either(loss, given.loss)
    )
    seen = Model(None, model.rewards) if learn_dynamics else model
    if policies is None:
        entries = _own_entries(given, seen, world.restless)
    else:
        entries = [policies] if isinstance(policies, str) else list(policies)
    if baselines:
        entries += [each for each in _baselines(seen) if each not in map(_name_of, entries)]
    with _blaming(name if policies is None else None):
        field = contenders(entries, seen, len(sources), _either(half_life, given.half_life_rounds))
    runs = _either(runs, given.runs)
    results = compare(world, field, runs, seed, feedback, jobs, progress)
    means = [source.mean for source in sources]
    constant = None if world.restless else _constant(given, model, means)
    return Simulation(name, world.plays, world.rounds, runs, seed, means, results, constant)


def _own_entries(given: Scenario, model: Model, restless: bool) -> list[Entry]:
    """The scenario's policies, or without any, all that can run."""
    if given.policies is not None:
        return list(given.policies)
    entries: list[Entry] = ["thompson"]
    if model.family is not None:
        entries[:0] = ["round_robin_klucb", "klucb"]
        if model.rewards:
            entries.append({"name": "thompson", "learn_dynamics": True})
    if restless:
        entries.append("restless")
    return [*entries, *_baselines(model)]


def _baselines(model: Model) -> list[str]:
    return ["beta_thompson", "ucb1", "uniform"] if model.rewards else ["uniform"]


def _name_of(entry: Entry) -> object:
    return entry.get("name") if isinstance(entry, Mapping) else entry


def _constant(given: Scenario, model: Model, means: list[float]) -> float | None:
    if model.family is None or any(arm.transitions is not None for arm in given.arms):
        return None
    constant = lower_bound_constant(model.family, means, given.plays)
    return constant if math.isfinite(constant) else None


def _either(chosen: _T | None, otherwise: _T) -> _T:
    return otherwise if chosen is None else chosen


@contextmanager
def _blaming(place: str | None) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}" if place else str(error)) from None
