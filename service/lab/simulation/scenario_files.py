"""Finds and reads a scenario's JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from service.lab.errors import BadInput, blaming

_LAB = Path(__file__).parents[1]
_OF_ARMS = {path.stem: path for path in sorted(_LAB.glob("simulation/scenarios/*.json"))}
_BUILT_IN = _OF_ARMS | {path.stem: path for path in sorted(_LAB.glob("routing/scenarios/*.json"))}
SCENARIOS = tuple(_OF_ARMS)
"""The names of the built-in scenarios, apart from those of routing."""

GivenScenario = str | Path | Mapping[str, Any]
"""A built-in scenario's name, a JSON file, or what such a file holds."""


def read_document(scenario: GivenScenario) -> dict[str, Any]:
    return dict(scenario) if isinstance(scenario, Mapping) else _read(scenario)


def _read(name: str | Path) -> dict[str, Any]:
    path = _BUILT_IN.get(name, Path(name)) if isinstance(name, str) else name
    try:
        document = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise BadInput(f"no such file or scenario; built in are {', '.join(_BUILT_IN)}") from None
    except OSError as error:
        raise BadInput(str(error.strerror)) from None
    except json.JSONDecodeError as error:
        raise BadInput(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except UnicodeDecodeError:
        raise BadInput("not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"not usable JSON: {error}") from None
    if not isinstance(document, dict):
        raise BadInput("a scenario is a JSON object with `model` and `arms`")
    return document


def is_routing(scenario: GivenScenario) -> bool:
    """Whether it is about upstream servers under load, which `service.lab.routing` simulates."""
    with blaming(name_of(scenario)):
        return read_document(scenario).get("kind") == "routing"


def name_of(scenario: GivenScenario) -> str:
    return "scenario" if isinstance(scenario, Mapping) else str(scenario)
