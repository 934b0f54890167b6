"""Says in one line what is wrong with a JSON document."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError


def explain(error: ValidationError, document: Any) -> str:
    """The first fault, with its place in the document, such as `arms/2/mean`."""
    fault = error.errors()[0]
    path = []
    for step in fault["loc"]:
        # Pydantic's path also names the member of a union, which the document does not hold.
        if isinstance(document, list) or (isinstance(document, Mapping) and step in document):
            path.append(str(step))
            document = document[step]  # type: ignore[index]
    if fault["type"] == "missing":
        path.append(str(fault["loc"][-1]))
    cause = "no such field" if fault["type"] == "extra_forbidden" else fault["msg"]
    cause = cause.removeprefix("Value error, ")
    return f"{'/'.join(path)}: {cause}" if path else cause
