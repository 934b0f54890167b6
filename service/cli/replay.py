"""`markov-bandit replay`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from service.cli import log_options
from service.cli import run_options as options
from service.cli.remote_options import AccessKey
from service.lab.errors import BadInput

if TYPE_CHECKING:
    from service.lab.replaying.prompts import BudgetReplay, Costs
    from service.lab.replaying.replay import Replay


def replay(
    log: log_options.LogFile,
    plays: Annotated[int, typer.Option(help="Arms to play in each round.")] = 1,
    rounds: Annotated[int, typer.Option(help="Rounds in each run.")] = 10_000,
    policies: options.Policies = None,
    model: Annotated[
        Path | None, typer.Option(help="A JSON file with a `model`. Default: fitted to the log.")
    ] = None,
    learn_dynamics: options.LearnDynamics = False,
    restless: Annotated[
        bool, typer.Option("--restless", help="Move every arm each round, played or not.")
    ] = False,
    half_life: options.HalfLife = None,
    runs: options.Runs = 1,
    seed: options.Seed = 0,
    delay: options.Delay = 0,
    jitter: options.Jitter = 0,
    loss: options.Loss = 0.0,
    url: Annotated[
        str | None, typer.Option(help="Play through this server, in a new experiment each run.")
    ] = None,
    key: AccessKey = None,
    arm_column: log_options.ArmColumn = "arm",
    state_column: log_options.StateColumn = "state",
    time_column: log_options.TimeColumn = None,
    reward: log_options.Rewards = None,
    wide: log_options.Wide = False,
    levels: log_options.Levels = None,
    minimize: log_options.Minimize = False,
    label_column: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Play a labelled table: labels are the arms, and the other columns the context.",
        ),
    ] = None,
    budget: Annotated[
        list[float] | None,
        typer.Option(help="Play a table of prompts, at this mean cost for a prompt; repeatable."),
    ] = None,
    cost: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL=AMOUNT",
            help="A model's cost, for each model; or the NAME of the MODEL:NAME columns of costs.",
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Save quality against budget as a .png, .svg or .pdf.")
    ] = None,
    ignore_column: log_options.IgnoredColumns = None,
    context_column: log_options.ContextColumns = None,
    jobs: options.Jobs = None,
    as_json: options.AsJson = False,
) -> None:
    """Play a log, a labelled table or a table of prompts, and see what a policy would earn."""
    from service.lab.logs.plays import DEFAULT_LAYOUT
    from service.lab.logs.prompts import has_measures
    from service.lab.replaying import replay as lab
    from service.lab.replaying.labelled import replay_table
    from service.lab.simulation.results import results_table

    running: dict[str, Any] = {
        "rounds": rounds,
        "half_life": half_life,
        "runs": runs or 0,
        "seed": seed,
        "delay": delay or 0,
        "jitter": jitter or 0,
        "loss": loss or 0.0,
        "url": url,
        "key": key,
        "jobs": jobs,
        "progress": True,
    }
    layout = log_options.layout(
        arm_column,
        state_column,
        time_column,
        reward,
        wide,
        levels,
        minimize,
        ignore_column,
        context_column,
    )
    for_states = plays != 1 or model or learn_dynamics or restless
    if budget or cost or (not (label_column or for_states) and has_measures(log)):
        if for_states or label_column or reward or levels:
            raise BadInput(
                "a table of prompts is played one model a round; leave out --plays, --model, "
                "--learn-dynamics, --restless, --label-column, --reward and --levels"
            )
        running |= {"policies": policies or None, "costs": _costs(cost or []), "layout": layout}
        _replay_prompts(log, budget or [], running, plot, as_json)
        return
    if plot:
        raise BadInput("--plot draws quality against budget, so it needs a table of prompts")
    if label_column is None:
        found = lab.replay(
            log,
            policies or None,
            plays=plays,
            layout=layout,
            model=model,
            learn_dynamics=learn_dynamics,
            restless=restless,
            **running,
        )
    elif for_states or replace(layout, ignored_columns=(), context_columns=()) != DEFAULT_LAYOUT:
        raise BadInput(
            "--label-column plays one label a round for a reward of 1 or 0; leave out --plays, "
            "--model, --learn-dynamics, --restless and the options that describe a log of states"
        )
    else:
        found = replay_table(log, label_column, policies or None, layout=layout, **running)
    log_options.warn(found.warnings)
    if as_json:
        print(json.dumps(found.to_json()))
        return
    kind = "labels" if label_column else "restless arms" if restless else "rested arms"
    print(
        f"Playing {plays} of {len(found.arms):,} {kind}; "
        f"rounds: {rounds:,}, runs: {runs:,}, seed: {seed}\n"
    )
    shown = {result.label: result for result in (*found.results, found.uniform)}
    earnings = results_table(list(shown.values()), "Cost" if minimize else "Earned")
    Console().print(_plays_table(found, minimize), "", earnings, "")
    if label_column:
        print("Regret is the number of wrong choices.")
    if restless:
        print("Regret is against the arms with the best means over the log; a gain is negative.")
    elif found.uniform.regret_mean > 0:
        for result in found.results:
            share = result.regret_mean / found.uniform.regret_mean
            print(f"{result.label} had {share:.2f} of the regret of uniform play.")
    if found.experiments:
        print(f"Left on the server: {', '.join(found.experiments)}")


def _costs(given: list[str]) -> "Costs":
    if len(given) < 2 and "=" not in "".join(given):
        return given[0] if given else None
    costs = {}
    for option in given:
        name, _, amount = option.rpartition("=")
        try:
            costs[name.strip()] = float(amount)
        except ValueError:
            raise BadInput(
                f"--cost {option!r} must be a model and a number, as in big=0.5"
            ) from None
    return costs


def _replay_prompts(
    log: Path, budgets: list[float], running: dict[str, Any], plot: Path | None, as_json: bool
) -> None:
    from service.lab.replaying.prompts import replay_prompts

    if plot:
        from service.lab.simulation.charts import check_plot_path

        check_plot_path(plot)
    found = replay_prompts(log, budgets, **running)
    log_options.warn(found.warnings)
    if plot:
        found.plot(plot)
    if as_json:
        print(json.dumps(found.to_json()))
        return
    print(f"Routing among {len(found.arms):,} models; rounds: {running['rounds']:,}\n")
    Console().print(*_budget_tables(found))
    print("Spent and Peak are shares of the budget: overall, and in the dearest 1,000 rounds.")
    if any(result.best_mix is None for result in found.results):
        print(f"No budget below {min(found.costs):.3g}, the cheapest model's cost, can be kept.")
    if found.experiments:
        print(f"Left on the server: {', '.join(found.experiments)}")


def _budget_tables(found: "BudgetReplay") -> tuple[Table, str, Table, str]:
    models = Table("Model", "Quality", "Cost", box=box.SIMPLE_HEAD, show_edge=False)
    for cost, name, quality in sorted(zip(found.costs, found.arms, found.qualities, strict=True)):
        models.add_row(Text(name), f"{quality:#.4g}", f"{cost:.3g}")
    headings = "Policy", "Budget", "Quality", "Best fixed mix", "Spent", "Peak"
    results = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False)
    for each in found.results:
        results.add_row(
            Text(each.label),
            f"{each.budget:.3g}",
            f"{each.quality:#.4g}" + (f" ± {each.quality_se:.1g}" if each.quality_se else ""),
            "" if each.best_mix is None else f"{each.best_mix:#.4g}",
            f"{each.spending / each.budget:.2f}",
            "" if each.peak_spending is None else f"{each.peak_spending / each.budget:.2f}",
        )
    return models, "", results, ""


def _plays_table(found: "Replay", minimize: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    table.add_column("Arm", overflow="fold")
    for heading in ("Mean", *(f"Plays by {result.label}" for result in found.results)):
        table.add_column(Text(heading), justify="right", overflow="fold")
    for arm in sorted(range(len(found.arms)), key=found.means.__getitem__, reverse=not minimize):
        plays = (f"{result.plays[arm]:,.0f}" for result in found.results)
        table.add_row(Text(found.arms[arm]), f"{found.means[arm]:#.4g}", *plays)
    return table
