"""`markov-bandit plan`."""

import json
from typing import Annotated

import typer

from service.lab.errors import BadInput


def plan(
    lift: Annotated[float, typer.Option(help="By what share one arm differs: 0.1 is 10%.")],
    rate: Annotated[float | None, typer.Option(help="Today's rate, such as 0.05.")] = None,
    mean: Annotated[float | None, typer.Option(help="Today's mean, in place of --rate.")] = None,
    sd: Annotated[
        float | None, typer.Option(help="With --mean: one reward's standard deviation.")
    ] = None,
    arms: Annotated[int, typer.Option(help="The arms, the control included.")] = 2,
    per_day: Annotated[float | None, typer.Option(help="Decisions a day.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say by when an even split has a clear winner, in 80% of experiments."""
    from pydantic import ValidationError

    from service.experiments.refusals import Refusal
    from service.experiments.reporting.planning import PlanRequest, answer_plan

    try:
        request = PlanRequest(rate=rate, mean=mean, sd=sd, lift=lift, arms=arms, per_day=per_day)
        answer = answer_plan(request)
    except ValidationError as error:
        fault = error.errors()[0]
        option = f"--{fault['loc'][0]}: ".replace("_", "-") if fault["loc"] else ""
        raise BadInput(option + fault["msg"].removeprefix("Value error, ")) from error
    except Refusal as error:
        raise BadInput(str(error)) from error
    if as_json:
        typer.echo(json.dumps(answer))
        return
    days = "" if answer["days"] is None else f", or {answer['days']:,.1f} days"
    typer.echo(
        f"An even split of {arms:,} arms finds a lift of {100 * lift:g}% in 80% of experiments "
        f"within {answer['decisions']:,} decisions{days}."
    )
