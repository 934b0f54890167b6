"""Features of a visitor or an arm. They may be personal, so no error repeats a value."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, WithJsonSchema

MAX_FEATURES = 200
MAX_NUMBERS = 2_048
MAX_FEATURE_NAME = 200
MAX_CONTEXT_BYTES = 100_000
MAX_DEPTH = 16


def flatten(context: Mapping[str, Any]) -> dict[str, Any]:
    """Nested JSON as plain features with dotted names.

    A list of numbers stays, as a vector. A list of strings is a set, with a feature for each
    member. Any other list is named by position.

    >>> flatten({"team": {"size": 4}, "roles": ["editor"], "cart": [{"sku": "a"}], "at": [1, 2]})
    {'team.size': 4, 'roles.editor': True, 'cart.0.sku': 'a', 'at': [1, 2]}
    """
    flat: dict[str, Any] = {}
    for name, value in _leaves(context, "", 0):
        if name in flat:
            raise ValueError("a nested feature has the same dotted name as another; rename one")
        if len(flat) == MAX_FEATURES:
            raise ValueError(f"there may be {MAX_FEATURES} features, with the nested ones")
        flat[name] = value
    return flat


def _leaves(parts: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > MAX_DEPTH:
        raise ValueError(f"features may be nested {MAX_DEPTH} deep")
    for part, value in parts.items():
        name = f"{prefix}{part}"
        if len(name) > MAX_FEATURE_NAME:
            raise ValueError(f"a feature's name has at most {MAX_FEATURE_NAME} characters")
        if type(value) is list and not (kinds := set(map(type, value))) <= {int, float}:
            value = dict.fromkeys(value, True) if kinds == {str} else dict(enumerate(value))
        if type(value) is dict:
            yield from _leaves(value, f"{name}.", depth + 1)
        else:
            yield name, value


def _number(name: str, value: Any) -> float:
    if type(value) is int and abs(value) < 2**63:
        return value
    if type(value) not in (int, float):
        raise ValueError(f"the feature {name!r} is not a JSON value")
    if not abs(value) < 1.7e308 or math.isnan(value):
        raise ValueError(f"the feature {name!r} is not a finite number; send null if it is unknown")
    return float(value)


def _checked(features: dict[str, Any]) -> dict[str, Any]:
    numbers = 0
    checked: dict[str, Any] = {}
    for name, value in flatten(features).items():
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


Features = Annotated[
    dict[str, Any],
    AfterValidator(_checked),
    WithJsonSchema(
        {
            "type": "object",
            "maxProperties": MAX_FEATURES,
            "additionalProperties": True,
            "description": "Up to 200 features, with 2,048 numbers in all. None is declared. "
            "Objects and lists of strings are flattened to dotted names.",
        }
    ),
]
