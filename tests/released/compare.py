"""Comparing with the release's records, where additions are allowed."""

import gzip
import json
import math
from pathlib import Path

RECORDED = Path(__file__).with_name("recorded")


def recorded(name):
    content = (RECORDED / name).read_bytes()
    return json.loads(gzip.decompress(content) if name.endswith(".gz") else content)


def differences(released, current, where=""):
    """Says where `current` lacks or contradicts `released`. Its objects may have more fields."""
    if isinstance(released, dict) and isinstance(current, dict):
        for field, value in released.items():
            if field in current:
                yield from differences(value, current[field], f"{where}/{field}")
            else:
                yield f"{where}/{field} is gone"
    elif isinstance(released, list) and isinstance(current, list):
        if len(released) != len(current):
            yield f"{where} had {len(released)} items and has {len(current)}"
        for index, pair in enumerate(zip(released, current, strict=False)):
            yield from differences(*pair, f"{where}/{index}")
    elif not _same(released, current):
        yield f"{where} was {released!r} and is {current!r}"


def _same(released, current):
    if isinstance(released, float) and isinstance(current, float):
        return math.isclose(released, current, rel_tol=1e-9, abs_tol=1e-12)
    return released == current
