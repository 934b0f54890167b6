"""Finds a table's header, and its columns by name."""

import csv
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from service.lab.errors import BadInput

EXPORT_COLUMNS = ("arm", "state", "value", "play", "status", "decision_id")
_DELIMITERS = ",;\t|"

ChooseColumns = Callable[[Sequence[str]], Sequence[str]]
"""Given the keys of a header's names, the names of the columns to read."""


def column_key(name: str) -> str:
    """Column names match whatever their case, spaces and underscores."""
    return " ".join(name.replace("_", " ").casefold().split())


def quoted(text: str) -> str:
    """A cell as a message shows it: on one line, and short."""
    return repr(text if len(text) <= 60 else text[:60] + "…")


def is_export(keys: Sequence[str]) -> bool:
    return all(column_key(name) in keys for name in EXPORT_COLUMNS)


def find_header(path: Path, top: list[str], choose: ChooseColumns) -> tuple[int, str]:
    """The index and delimiter of the first line that names every column.

    If no line does, the likeliest one, for the error message.
    """
    if not choose([]):
        return _first_full_line(path, top)
    closest, best = (0, ","), (-1, 0)
    for index in range(len(top)):
        for delimiter in _DELIMITERS:
            cells = _cells(path, top, index, delimiter)
            keys = [column_key(cell) for cell in cells if cell.strip()]
            found = [column_key(name) in keys for name in choose(keys)]
            if all(found):
                return index, delimiter
            if (sum(found), len(keys)) > best:
                closest, best = (index, delimiter), (sum(found), len(keys))
    return closest


def _first_full_line(path: Path, top: list[str]) -> tuple[int, str]:
    """With no name to look for, the header is the first line as wide as most lines are."""
    found, most = (0, ","), 0
    # Commas may be decimal marks, so another delimiter wins a tie.
    for delimiter in reversed(_DELIMITERS):
        lines = [_cells(path, top, index, delimiter) for index in range(len(top))]
        widths = Counter(len(cells) for cells in lines if len(cells) > 1)
        if widths.total() > most:
            most, usual = widths.total(), widths.most_common(1)[0][0]
            full = (
                index
                for index, cells in enumerate(lines)
                if len(cells) >= usual and sum(bool(cell.strip()) for cell in cells) > 1
            )
            found = next(full, 0), delimiter
    return found


def _cells(path: Path, top: list[str], index: int, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([top[index]], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise BadInput(f"{path}, line {index + 1}: {error}") from None


def positions(
    place: str, header: list[str], choose: ChooseColumns, advice: str, others: bool
) -> dict[str, int]:
    """Where each chosen column is, and with `others` every other column that has a name."""
    keys = list(map(column_key, header))
    found = {}
    for name in choose(keys):
        if (count := keys.count(column_key(name))) > 1:
            raise BadInput(f"{place}: {count} columns are named {name!r}; rename all but one")
        if not count:
            names = ", ".join(map(quoted, header[:20]))
            cause = f"{place}: no column is named {name!r} among {names}"
            raise BadInput(f"{cause}; {advice}" if advice else cause)
        found[name] = keys.index(column_key(name))
    chosen = set(found.values())
    for position, name in enumerate(map(str.strip, header) if others else ()):
        if name and position not in chosen and found.setdefault(name, position) != position:
            raise BadInput(f"{place}: several columns are named {name!r}; rename all but one")
    if not found:
        raise BadInput(f"{place}: no column has a name")
    return found
