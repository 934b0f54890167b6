"""`markov-bandit apply`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from service.cli.remote_options import AccessKey, Url
from service.lab.errors import BadInput

_LONGEST_VALUE = 200


def apply(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Definitions, in YAML or JSON.")
    ],
    url: Url,
    key: AccessKey = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the changes. Exit with 1 if there are any.")
    ] = False,
) -> None:
    """Create experiments, or make them match their definitions. Exits with 2 on an error."""
    try:
        changed = _apply(files, url, key, dry_run)
    except BadInput as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None
    if dry_run and changed:
        raise typer.Exit(1)


def _apply(files: list[Path], url: str, key: str | None, dry_run: bool) -> bool:
    from markov_bandit_client import BanditError

    from service.cli.definition_files import read_definitions
    from service.lab.connection import connect, explained

    definitions = read_definitions(files)
    with connect(url, key) as client:

        def put(name: str, *, dry_run: bool) -> dict[str, Any]:
            file, definition = definitions[name]
            try:
                return client.experiment(name).apply(definition, dry_run=dry_run)
            except BanditError as error:
                raise BadInput(f"{file}: {name}: {explained(error)}") from None
            except ValueError as error:
                raise BadInput(f"{file}: {name}: {error}") from None

        # All are tried first, so that a fault in one file changes no experiment.
        plans = {name: put(name, dry_run=True) for name in definitions}
        for name, plan in plans.items():
            typer.echo(_describe(name, plan if dry_run else put(name, dry_run=False), dry_run))
    return any(plan["created"] or plan["changes"] for plan in plans.values())


def _describe(name: str, answer: dict[str, Any], dry_run: bool) -> str:
    would = "would be " if dry_run else ""
    if answer["created"]:
        return f"{name}: {would}created"
    if not answer["changes"]:
        return f"{name}: unchanged"
    lines = [line for change in answer["changes"] for line in _differences(**change)]
    return "\n  ".join([f"{name}: {would}changed", *lines])


def _differences(field: str, before: Any, after: Any) -> list[str]:
    """A line for each part that differs, such as `metrics.refund.guardrail: 0.2 -> 0.1`."""
    if isinstance(before, dict) and isinstance(after, dict):
        return [
            line
            for part in before | after
            if before.get(part) != after.get(part)
            for line in _differences(f"{field}.{part}", before.get(part), after.get(part))
        ]
    if field == "arms":
        known, kept = set(before), set(after)
        return [
            *(f"arms: serve {_shown(arm)}" for arm in after if arm not in known),
            *(f"arms: retire {_shown(arm)}" for arm in before if arm not in kept),
        ]
    return [f"{field}: {_shown(before)} -> {_shown(after)}"]


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
