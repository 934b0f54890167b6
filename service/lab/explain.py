"""Says in one line what is wrong with a JSON file."""

from typing import Any

from pydantic import ValidationError

from service.experiments.schemas.faults import cause_of, place_of

_SHORTER = {"extra_forbidden": "no such field", "missing": "Field required"}


def explain(error: ValidationError, document: Any) -> str:
    """The first fault, with its place in the document, such as `arms/2/mean`."""
    first = error.errors()[0]
    place, cause = "/".join(place_of(first, document)), _SHORTER.get(first["type"], cause_of(first))
    return f"{place}: {cause}" if place else cause
