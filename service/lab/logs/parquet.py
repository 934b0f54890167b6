"""Reads columns of a Parquet file as text."""

from collections.abc import Callable
from pathlib import Path

from service.lab.errors import BadInput
from service.lab.logs.rows import as_text

MAGIC = b"PAR1"
"""The first bytes of every Parquet file."""


def read_parquet(
    path: Path, wanted: Callable[[list[str]], dict[str, int]]
) -> tuple[list[str], dict[str, list[str]]]:
    """The header, and the columns whose names and positions `wanted` picks from it."""
    from arro3.io import read_parquet as read_batches  # Only this format needs it.

    try:
        batches = read_batches(path)
        header = batches.schema.names
        positions = wanted(header)
        columns: dict[str, list[str]] = {name: [] for name in positions}
        for batch in batches:
            for name, position in positions.items():
                columns[name] += map(as_text, batch.column(position).to_pylist())
    except (BadInput, KeyboardInterrupt):
        raise
    except BaseException as error:  # The library panics on damaged files, which is no Exception.
        raise BadInput(f"{path}: cannot read this Parquet file: {error}") from None
    return header, columns
