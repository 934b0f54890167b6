"""Features of a visitor or an arm. They may be personal, so no error repeats a value."""

import math
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, WithJsonSchema

MAX_FEATURES = 200
MAX_NUMBERS = 2_048
MAX_FEATURE_NAME = 200
MAX_CONTEXT_BYTES = 100_000


def _number(name: str, value: Any) -> float:
    if type(value) is int and abs(value) < 2**63:
        return value
    if type(value) not in (int, float):
        raise ValueError(
            f"the feature {name!r} must be a number, string, boolean, null or list of numbers"
        )
    if not abs(value) < 1.7e308 or math.isnan(value):
        raise ValueError(f"the feature {name!r} is not a finite number; send null if it is unknown")
    return float(value)


def _checked(features: dict[str, Any]) -> dict[str, Any]:
    if len(features) > MAX_FEATURES:
        raise ValueError(f"there may be {MAX_FEATURES} features, and there are {len(features):,}")
    numbers = 0
    checked: dict[str, Any] = {}
    for name, value in features.items():
        if len(name) > MAX_FEATURE_NAME:
            raise ValueError(f"a feature's name has at most {MAX_FEATURE_NAME} characters")
        if value is None or type(value) in (str, bool):
            checked[name] = value
            continue
        numbers += len(value) if type(value) is list else 1
        if numbers > MAX_NUMBERS:
            raise ValueError(f"the features may hold {MAX_NUMBERS:,} numbers in all")
        is_list = type(value) is list
        checked[name] = [_number(name, x) for x in value] if is_list else _number(name, value)
    try:
        size = len(orjson.dumps(checked))
    except orjson.JSONEncodeError:
        raise ValueError("a feature holds text that is not valid Unicode") from None
    if size > MAX_CONTEXT_BYTES:
        raise ValueError(f"the features may take {MAX_CONTEXT_BYTES:,} bytes as JSON")
    return checked


_NUMBERS = {"type": "array", "items": {"type": "number"}, "maxItems": MAX_NUMBERS}
_SCALARS = [{"type": kind} for kind in ("number", "string", "boolean", "null")]

Features = Annotated[
    dict[str, Any],
    AfterValidator(_checked),
    WithJsonSchema(
        {
            "type": "object",
            "maxProperties": MAX_FEATURES,
            "additionalProperties": {"anyOf": [*_SCALARS, _NUMBERS]},
            "description": "Up to 200 features, with 2,048 numbers in all. None is declared.",
        }
    ),
]
