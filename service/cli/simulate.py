"""`markov-bandit simulate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from service.cli import run_options as options
from service.lab.errors import BadInput


def simulate(
    scenario: Annotated[
        str,
        typer.Argument(
            help="A JSON file, or one of komiyama-1, komiyama-2, garivier-cappe, moulos, "
            "sticky-0.05, sticky-0.01, mixed-stickiness, four-states, steady, launch, growth, "
            "weekly, revenue, lagree, carousel, break-to-0, break-to-3, returning, exclusions, "
            "ab-test, guardrail, budget, tight and roomy."
        ),
    ],
    policies: options.Policies = None,
    baselines: Annotated[
        bool, typer.Option("--baselines", help="Add beta_thompson, ucb1 and uniform.")
    ] = False,
    runs: options.Runs = None,
    rounds: Annotated[int | None, typer.Option(help="Rounds in each run.")] = None,
    seed: options.Seed = 0,
    learn_dynamics: options.LearnDynamics = False,
    restless: Annotated[
        bool | None, typer.Option("--restless/--rested", help="Whether unplayed arms move too.")
    ] = None,
    half_life: options.HalfLife = None,
    delay: options.Delay = None,
    jitter: options.Jitter = None,
    loss: options.Loss = None,
    batch: Annotated[
        int | None, typer.Option(help="Hand rewards over together, after this many rounds.")
    ] = None,
    looks: Annotated[
        int | None, typer.Option(help="How often in a run to read the verdict; 0 for never.")
    ] = None,
    stop_at: Annotated[
        str | None,
        typer.Option(metavar="clear|close", help="Play only the leaders once the verdict is this."),
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="The share of the reward that `close` may cost.")
    ] = None,
    jobs: options.Jobs = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the results to a .png, .svg or .pdf file.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare policies on simulated arms. Options override the scenario's own values."""
    from service.lab.routing.results import RoutingSimulation
    from service.lab.routing.simulate import simulate_routing
    from service.lab.simulation.scenario import is_routing
    from service.lab.simulation.simulate import Simulation
    from service.lab.simulation.simulate import simulate as simulate_arms

    if plot is not None:
        from service.lab.simulation.charts import check_plot_path

        check_plot_path(plot)
    of_arms: dict[str, Any] = {
        "learn_dynamics": learn_dynamics or None,
        "restless": restless,
        "half_life": half_life,
        "delay": delay,
        "jitter": jitter,
        "loss": loss,
        "batch": batch,
        "looks": looks,
        "stop_at": stop_at,
        "tolerance": tolerance,
    }
    of_arms = {option: value for option, value in of_arms.items() if value is not None}
    common: dict[str, Any] = {"runs": runs, "rounds": rounds, "seed": seed, "jobs": jobs}
    found: Simulation | RoutingSimulation
    if not is_routing(scenario):
        found = simulate_arms(
            scenario, policies or None, baselines=baselines, progress=True, **common, **of_arms
        )
    elif of_arms:
        flag = next(iter(of_arms)).replace("_", "-")
        raise BadInput(f"--{flag} does not apply to a routing scenario; leave it out")
    else:
        found = simulate_routing(scenario, policies or None, progress=True, **common)
    if as_json:
        print(json.dumps(found.to_json()))
    else:
        Console(highlight=False).print(found.view())
    if plot is not None:
        found.plot(plot)
