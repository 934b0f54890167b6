"""Where in a JSON document a validation error lies, and what it is, in plain words."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from service.experiments.refusals import Fault
from service.experiments.schemas.fields import KEY_PATTERN, NAME_PATTERN, TEXT_PATTERN

KEY_ADVICE = (
    "use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit"
)

_REQUIRED = "this field is required"
_PLAINER = {
    "extra_forbidden": "unknown field; check its spelling",
    "missing": _REQUIRED,
    "union_tag_not_found": _REQUIRED,
    "model_type": "must be a JSON object",
    "model_attributes_type": "must be a JSON object",
    "finite_number": "must be a finite number",
}
_PATTERNS = {
    KEY_PATTERN: KEY_ADVICE,
    NAME_PATTERN: "must not contain control characters",
    TEXT_PATTERN: "must not contain NUL",
}


def fault_of(error: Mapping[str, Any], document: Any) -> Fault:
    steps = (step.replace("~", "~0").replace("/", "~1") for step in place_of(error, document))
    return "#" + "".join(f"/{quote(step, errors='replace')}" for step in steps), cause_of(error)


def place_of(error: Mapping[str, Any], document: Any) -> list[str]:
    """Pydantic's path also names the member of a union, which is no step in the document."""
    steps = []
    for step in error["loc"]:
        in_object = isinstance(document, Mapping) and step in document
        if in_object or (isinstance(document, list) and isinstance(step, int)):
            steps.append(str(step)[:200])
            document = document[step]
    if error["type"] == "missing":
        steps.append(str(error["loc"][-1]))
    elif error["type"].startswith("union_tag"):
        steps.append(error["ctx"]["discriminator"].strip("'"))
    return steps


def cause_of(error: Mapping[str, Any]) -> str:
    """Never echoes the input, which may be huge or have no JSON spelling."""
    kind = error["type"]
    message: str = error["msg"].removeprefix("Value error, ").replace(" after validation", "")
    if kind == "union_tag_invalid":
        return f"must be one of {error['ctx']['expected_tags']}"
    if kind == "string_pattern_mismatch":
        return _PATTERNS.get(error["ctx"]["pattern"], message)
    return _PLAINER.get(kind, message)
