"""Array types and helpers, and arrays as JSON."""

import base64
from dataclasses import fields, is_dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]

_NUMBERS = "fiu"


def some_of(count: int, most: int) -> Ints | slice:
    """At most that many places. Every nth would miss most of a pattern that repeats."""
    return np.random.default_rng(0).permutation(count)[:most] if count > most else slice(None)


def sums_by(groups: Ints, values: Floats, size: int) -> Floats:
    return cast(Floats, np.bincount(groups, values, size))


def pack(value: Any) -> Any:
    """Dataclasses, lists and arrays of numbers as plain data."""
    if isinstance(value, np.ndarray):
        text = base64.b64encode(value.tobytes()).decode()
        return {"dtype": value.dtype.str, "shape": list(value.shape), "base64": text}
    if is_dataclass(value):
        return {part.name: pack(getattr(value, part.name)) for part in fields(value)}
    if isinstance(value, list):
        return [pack(item) for item in value]
    return value


def unpack(data: Any) -> Any:
    """The reverse of `pack`, with a dictionary in place of each dataclass."""
    if isinstance(data, list):
        return [unpack(item) for item in data]
    if not isinstance(data, dict):
        return data
    if "base64" not in data:
        return {name: unpack(item) for name, item in data.items()}
    if np.dtype(data["dtype"]).kind not in _NUMBERS:
        raise ValueError(f"a stored array holds {data['dtype']}, not numbers")
    return np.frombuffer(base64.b64decode(data["base64"]), data["dtype"]).reshape(data["shape"])
