"""Turning expected failures into one line and an exit status."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import typer

from service.core.errors import InvalidModel
from service.experiments.refusals import Refusal
from service.lab.errors import BadInput


def failing_plainly(command: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(command)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return command(*args, **kwargs)
        except (BadInput, InvalidModel, Refusal) as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(1) from None

    return run
