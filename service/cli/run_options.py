"""The options of every command that runs policies."""

from typing import Annotated

import typer

Policies = Annotated[
    list[str] | None,
    typer.Option(
        "--policy",
        metavar="NAME_OR_JSON",
        help="A policy or baseline, by name or as a `policy` object. Repeat it to compare several.",
    ),
]
Runs = Annotated[int | None, typer.Option("--runs", help="Independent runs of each policy.")]
Seed = Annotated[int, typer.Option("--seed", help="The same seed gives the same results.")]
LearnDynamics = Annotated[
    bool, typer.Option("--learn-dynamics", help="Hide the transitions from the policies.")
]
HalfLife = Annotated[
    float | None, typer.Option("--half-life", help="Rounds in which evidence fades by half.")
]
Delay = Annotated[int | None, typer.Option("--delay", help="Rounds by which every reward is late.")]
Jitter = Annotated[
    int | None,
    typer.Option("--jitter", help="Up to this many more rounds at random, which reorders rewards."),
]
Loss = Annotated[float | None, typer.Option("--loss", help="The share of rewards that is lost.")]
Jobs = Annotated[int | None, typer.Option("--jobs", help="Processes. Default: one for each core.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")]
