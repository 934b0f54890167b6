"""Compares policies with three load balancers on a routing scenario."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from joblib import Parallel, cpu_count, delayed

from service.lab.errors import BadInput, blaming
from service.lab.routing.balancers import BALANCERS
from service.lab.routing.bandit_router import COSTS, BanditRouter
from service.lab.routing.results import RoutingSimulation, summarise
from service.lab.routing.scenario import MAX_REQUESTS, RoutingScenario, read_scenario
from service.lab.routing.world import Requests, Router, generator, play
from service.lab.simulation.contenders import Entry, contenders
from service.lab.simulation.engine import progress_bar
from service.lab.simulation.scenario import GivenScenario, name_of, read_document

# Fewer requests than this are over before worker processes would have started.
_REQUESTS_WORTH_WORKERS = 400_000


@dataclass(frozen=True)
class _Entrant:
    policy: str
    label: str
    build: Callable[[RoutingScenario, int], Router]


def simulate_routing(
    scenario: GivenScenario,
    policies: Sequence[Entry] | None = None,
    *,
    runs: int | None = None,
    rounds: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = False,
) -> RoutingSimulation:
    """Runs the policies, by default `load_aware`, and then the balancers. Raises `BadInput`.

    `scenario` is `tight`, `roomy`, a JSON file or what one holds.
    A round is a request. An argument left as None keeps the scenario's value.
    """
    name = name_of(scenario)
    with blaming(name):
        world = read_scenario(read_document(scenario), rounds)
    runs = world.runs if runs is None else runs
    _check(world, runs, seed, jobs)
    entrants = _entrants(world, policies or world.policies or ["load_aware"])
    total = len(entrants) * runs * world.requests
    if jobs is None:
        jobs = min(cpu_count(), runs) if total > _REQUESTS_WORTH_WORKERS else 1
    results = []
    with (
        progress_bar(total, progress) as advance,
        Parallel(jobs, return_as="generator") as parallel,
    ):
        for entrant in entrants:
            played = []
            for each in parallel(delayed(_run)(world, entrant, seed, n) for n in range(runs)):
                played.append(each)
                advance(world.requests)
            results.append(summarise(entrant.policy, entrant.label, world, played))
    return RoutingSimulation(name, world.names, world.requests, runs, seed, results)


def _run(scenario: RoutingScenario, entrant: _Entrant, seed: int, run: int) -> Requests:
    router = entrant.build(scenario, int(generator(seed, run, 2).integers(2**63)))
    return play(scenario, router, seed, run)


def _entrants(scenario: RoutingScenario, policies: Sequence[Entry]) -> list[_Entrant]:
    entries = [policies] if isinstance(policies, str) else policies
    served = [
        _with_failure_cost(entry, scenario.timeout_seconds)
        for entry in entries
        if not (isinstance(entry, str) and entry in BALANCERS)
    ]
    field = contenders(served, COSTS, len(scenario.upstreams)) if served else []
    return [
        *(_Entrant(each.policy, each.label, partial(BanditRouter, each)) for each in field),
        *(_Entrant(name, name, build) for name, build in BALANCERS.items()),
    ]


def _with_failure_cost(entry: Entry, timeout: float) -> Entry:
    """Named without settings, `load_aware` is told what a failure costs in the scenario."""
    if entry in ("load_aware", {"name": "load_aware"}):
        return {"name": "load_aware", "label": "load_aware", "failure_cost": timeout}
    return entry


def _check(scenario: RoutingScenario, runs: int, seed: int, jobs: int | None) -> None:
    for name, number in (("runs", runs), ("jobs", jobs)):
        if number is not None and number < 1:
            raise BadInput(f"{name} must be at least 1")
    if seed < 0:
        raise BadInput("the seed must be at least 0")
    if runs * scenario.requests > 10 * MAX_REQUESTS:
        raise BadInput(f"runs × requests must be at most {10 * MAX_REQUESTS:,}")
